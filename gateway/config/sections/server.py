"""The settings of one upstream."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, WrapValidator, model_validator
from pydantic.json_schema import SkipJsonSchema

from gateway.config.errors import Invalid, without_value
from gateway.config.sections.base import FilePath, Filled, HttpUrl, Section, Word, matching, setting
from gateway.config.sections.catalog import OverrideTable
from gateway.config.sections.headers import ForwardedHeaders, StaticHeaders
from gateway.config.sections.library import ALSO_FOR_LIBRARIES, LIBRARY_ONLY, Folder, GitRef, GitUrl
from gateway.config.sections.prefixes import PREFIX
from gateway.config.sections.tool_rules import ToolRules
from gateway.config.sections.units import Count, Duration, Positive, Timeout
from gateway.protocol import revisions

ACCOUNT_HEADER = ":account"
"""Carries a caller's account as far as the transport. No client can send a header of this name."""
CONNECT, OWN_CONNECT = "connect", "connect_"
"""With `grant: per_caller`: the gateway's tool, and what an upstream's own `connect` is called."""

_OWN_PARAMETERS = (
    *("client_id", "client_secret", "code", "grant_type", "redirect_uri", "response_"),
    *("scope", "state", "subject_token", "uri", "body"),
)


def _variables(env: dict[str, str]) -> dict[str, str]:
    for name in env:
        if not re.fullmatch(r"[^=\0]+", name):
            raise Invalid("is not a variable's name; write NAME: value", without_value(name))
    return env


Environment = Annotated[dict[str, Word], AfterValidator(_variables)]
Command = Annotated[Filled, matching(r"[^\0\r\n]+", "must be one program's name or path")]
Prefix = Annotated[
    str,
    matching(
        f"({PREFIX})?", 'may hold only letters, digits, `-` and single inner `_`; use "" for none'
    ),
]
_PROTOCOLS = ["auto", *sorted(revisions.ALL)]
Protocol = Annotated[
    str,
    matching("|".join(_PROTOCOLS), f"must be one of {', '.join(_PROTOCOLS)}"),
    WithJsonSchema({"type": "string", "enum": _PROTOCOLS}),
]


def _one_form(value: Any, either: Any) -> Any:
    """Gives a mistake one message, and not one for each form that `roots` may take."""
    try:
        return either(value)
    except ValueError:
        raise Invalid(
            "must be `client`, `none` or a list of folders, such as [/srv/docs]"
        ) from None


Roots = Annotated[Literal["client", "none"] | tuple[FilePath, ...], WrapValidator(_one_form)]


def _parameters(parameters: dict[str, str]) -> dict[str, str]:
    for name in parameters:
        if name.startswith(_OWN_PARAMETERS):
            raise Invalid("is set by the gateway, from the other settings of `oauth`", name)
    return parameters


class UpstreamOAuth(Section):
    """How the gateway signs in to an upstream."""

    grant: Literal["login", "client_credentials", "per_caller", "token_exchange"] = setting(
        "`login` uses the token from `prompt-gateway login`; `client_credentials` needs no person; "
        "with `per_caller` each caller signs in; `token_exchange` trades the caller's own token.",
        "login",
    )
    client_id: Filled | None = setting("The gateway's client id at the provider.", None)
    client_secret: Filled | None = setting("That client's secret.", None, repr=False)
    scopes: tuple[Filled, ...] = setting("Scopes to ask for.", ())
    token_url: HttpUrl | None = setting("The token endpoint, if it is not to be discovered.", None)
    issuer: HttpUrl | None = setting(
        "The authorization server, in place of the one that the upstream names.", None
    )
    parameters: Annotated[dict[str, Word], AfterValidator(_parameters)] = setting(
        'Added to the request that begins a grant. `resource: ""` leaves that one out.',
        {},
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        confidential = self.grant in ("client_credentials", "token_exchange")
        if confidential and not (self.client_id and self.client_secret):
            raise Invalid(f"`grant: {self.grant}` needs `client_id` and `client_secret`")
        if self.grant == "token_exchange" and not self.token_url:
            raise Invalid("`grant: token_exchange` needs the issuer's `token_url`")
        if self.client_secret and not self.client_id:
            raise Invalid("is missing; add the id that `client_secret` belongs to", "client_id")
        return self


class ServerConfig(Section):
    """The settings of one upstream."""

    guards = ("include", "include_tools")

    url: HttpUrl | None = setting(
        "The server's endpoint. Give this, `command`, `folder` or `git`.", None, repr=False
    )
    command: Command | None = setting("The program to start. No shell is involved.", None)
    args: tuple[Word, ...] = setting("The program's arguments.", (), repr=False)
    env: Environment = setting("Variables laid over the base environment.", {}, repr=False)
    cwd: FilePath | None = setting("The folder that the program runs in.", None)
    git: GitUrl | None = setting("A git repository of prompt and skill files.", None, repr=False)
    folder: Folder | None = setting(
        "A folder of prompt and skill files. With `git`, the one in the repository.", None
    )
    ref: GitRef | None = setting(
        "The branch, tag or commit to serve. By default, the remote's default branch.", None
    )
    refresh: Timeout = setting("How often the repository is fetched.", 60)
    follow_links: bool = setting("Let links lead out of the `folder`.", False)
    headers: StaticHeaders = setting("Headers sent with every request.", {}, repr=False)
    forward_headers: ForwardedHeaders = setting(
        "Maps a header from the client to the header that carries its value upstream.", {}
    )
    ca_file: FilePath | None = setting("PEM certificates to trust for this server.", None)
    oauth: UpstreamOAuth | None = setting("Sign in to this server with OAuth.", None)
    shared_identity: bool = setting(
        "Accept that every caller acts as the person who ran `login`.", False
    )
    transport: Literal["auto", "http", "sse"] = setting(
        "`http` is Streamable HTTP and `sse` is HTTP+SSE; `auto` tries them in that order.", "auto"
    )
    protocol: Protocol = setting("The server's revision. Naming it skips detection.", "auto")
    prefix: Prefix | None = setting(
        'What its names start with. By default it is made from the key; `""` is none.', None
    )
    isolation: Literal["shared", "caller", "session"] = setting(
        "Who shares a connection to a handshake server: everyone (`shared`), one caller's "
        "clients (`caller`), or nobody (`session`).",
        "caller",
    )
    roots: Roots | None = setting(
        "The roots that the server is given: its client's, none, or these folders. By default "
        "`client` on loopback without auth and on the stdio front, and `none` anywhere else.",
        None,
    )
    lazy: bool | None = setting("Overrides the top level's `lazy` for this program.", None)
    include: tuple[Filled, ...] | None = setting(
        "Expose only the own names and URIs, of any kind, that match one of these globs.", None
    )
    exclude: tuple[Filled, ...] = setting(
        "Hide the own names and URIs, of any kind, that match one of these globs.", ()
    )
    include_tools: tuple[Filled, ...] | None = setting(
        "Expose only the tools with exactly these own names.", None
    )
    exclude_tools: tuple[Filled, ...] = setting("Hide the tools with exactly these own names.", ())
    overrides: OverrideTable = setting(
        "Another name, description or fixed arguments for tools and prompts, by own name.", {}
    )
    cache_ttl: Duration | None = setting(
        "How long a list or read is reused when the server gives no hint.", None
    )
    prompt_ttl: Duration | None = setting(
        "How long a rendered prompt is reused when the server gives no hint.", None
    )
    call_timeout: Timeout = setting("How long a call may go without an answer or progress.", 60)
    max_call_time: Timeout = setting(
        "How far progress can extend a call. The default rises to a longer `call_timeout`.", 3600
    )
    wait_for_tasks: bool = setting(
        "Let clients without tasks call a tool that runs only as a task, by waiting for it.", True
    )
    max_in_flight: Positive = setting("Calls sent to this server at once.", 256)
    max_queued: Count = setting("Calls that may wait for a turn; further ones are refused.", 1024)
    max_connections: Positive | None = setting(
        "Connections to a handshake server. By default, as many processes as the free memory "
        "holds, or 4,096 sessions.",
        None,
    )

    # Never set by a file.
    tool_rules: SkipJsonSchema[tuple[ToolRules, ...]] = Field(default=(), exclude=True, repr=False)
    """What the client whose file this is says of its tools elsewhere. A tool must pass each."""

    @property
    def has_accounts(self) -> bool:
        """Whether it is called with each caller's own OAuth token."""
        return self.oauth is not None and self.oauth.grant in ("per_caller", "token_exchange")

    @property
    def connects(self) -> bool:
        """Whether callers connect their accounts in a browser."""
        return self.oauth is not None and self.oauth.grant == "per_caller"

    @model_validator(mode="after")
    def _forward_account(self) -> Self:
        if self.has_accounts:
            forwarded = self.forward_headers | {ACCOUNT_HEADER: ACCOUNT_HEADER}
            object.__setattr__(self, "forward_headers", forwarded)
        return self

    @model_validator(mode="after")
    def _keep_connect(self) -> Self:
        for own, override in self.overrides.items() if self.connects else ():
            if CONNECT in (own, override.name):
                raise Invalid(
                    f"with `grant: per_caller`, `{CONNECT}` is the gateway's tool, and the "
                    f"server's own of that name is `{OWN_CONNECT}`",
                    *("overrides", own),
                )
        return self

    @property
    def is_library(self) -> bool:
        return bool(self.folder or self.git)

    @model_validator(mode="after")
    def _check_library(self) -> Self:
        fields = type(self).model_fields
        given = [name for name, field in fields.items() if getattr(self, name) != field.default]
        for name in given:
            if self.is_library and name not in (*LIBRARY_ONLY, *ALSO_FOR_LIBRARIES):
                if name in self.model_fields_set:
                    raise Invalid("does not apply to `folder` or `git`; remove it", name)
            elif name in ("ref", "refresh") and not self.git:
                raise Invalid("works only with `git`", name)
            elif name == "follow_links" and (self.git or not self.folder):
                raise Invalid("works only with `folder`, and without `git`", name)
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url and self.command:
            raise Invalid("has both `url` and `command`; keep one")
        if not (self.url or self.command or self.is_library):
            raise Invalid(
                "needs `url` (a server to reach) or `command` (a program to start), "
                "or else `folder` or `git` (prompt files)"
            )
        if self.command:
            for name in ("oauth", "forward_headers", "ca_file"):
                if getattr(self, name):
                    raise Invalid("works only with `url`; give a program its `env` instead", name)
        elif self.lazy:
            raise Invalid("works only with `command`, since only a program can be started", "lazy")
        if self.transport == "sse" and self.protocol == revisions.STATELESS:
            message = f"{self.protocol} has no HTTP+SSE transport; remove one of the two"
            raise Invalid(message, "protocol")
        sent = (*self.headers, *self.forward_headers.values())
        if self.oauth and "authorization" in map(str.lower, sent):
            raise Invalid(
                "sets Authorization, and so does `headers` or `forward_headers`; keep one", "oauth"
            )
        if "max_call_time" not in self.model_fields_set:
            object.__setattr__(self, "max_call_time", max(self.max_call_time, self.call_timeout))
        return self
