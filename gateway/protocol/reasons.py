"""Why a request failed, as a word that programs can test. Clients are never told it."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """Why a request failed. Audit lines and `/status` hold the values, so they never change."""

    # The request.
    INVALID_REQUEST = auto()
    UNAUTHENTICATED = auto()
    DENIED = auto()
    WITHHELD = auto()
    UNKNOWN_NAME = auto()
    MISSING_ARGUMENT = auto()
    RATE_LIMITED = auto()
    OVER_LIMIT = auto()
    GATEWAY_ERROR = auto()

    # The upstream's own answer.
    UPSTREAM_ERROR = auto()
    TOOL_ERROR = auto()
    UNREADABLE_ANSWER = auto()
    BUSY = auto()
    SERVER_FAILED = auto()

    # Starting a program.
    COMMAND_NOT_FOUND = auto()
    ARGUMENTS_IN_COMMAND = auto()
    NO_WORKING_FOLDER = auto()
    CANNOT_START = auto()
    EXITED = auto()

    # Reaching a server.
    UNREACHABLE = auto()
    CERTIFICATE = auto()
    NOT_AN_ENDPOINT = auto()
    NO_TOKEN = auto()
    CREDENTIALS_REFUSED = auto()
    SESSION_REFUSED = auto()
    DISCONNECTED = auto()

    # Reading a library.
    NO_LIBRARY = auto()
    GIT_FAILED = auto()
    CANNOT_STORE = auto()

    # Waiting.
    LAUNCH_TIMEOUT = auto()
    CONNECT_TIMEOUT = auto()
    LIST_TIMEOUT = auto()
    TIMEOUT = auto()
