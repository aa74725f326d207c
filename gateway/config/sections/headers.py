"""Which HTTP headers a server's entry may send or forward."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from gateway.config.errors import Invalid, without_value
from gateway.config.sections.base import Filled, Word
from gateway.protocol.encoding.headers import HEADER_NAME, METHOD, NAME, SESSION, VERSION

# RFC 9110, section 7.6.1, and the headers that frame a message.
_PER_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding"}
    | {"upgrade", "expect", "content-length", "content-type", "content-encoding"}
    | {"accept", "accept-encoding", "last-event-id"}
)
_WRITTEN_BY_GATEWAY = _PER_HOP | {VERSION, SESSION, METHOD, NAME}
_NEVER_FORWARDED = _PER_HOP | {"host", "cookie", "set-cookie", "proxy-authorization"}


_NAME_ADVICE = "must be a header name such as X-Api-Key, without spaces or a colon"


def _check_names(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if not HEADER_NAME.fullmatch(name):
            raise Invalid(_NAME_ADVICE, without_value(name))
        if name.lower() in seen:
            raise Invalid("is given twice, since header names ignore case; keep one", name)
        seen.add(name.lower())


def _static(headers: dict[str, str]) -> dict[str, str]:
    _check_names(headers)
    for name, value in headers.items():
        if not re.fullmatch(r"[\t -~]*", value.strip()):
            raise Invalid("must be one line of ASCII text; look for a pasted stray character", name)
    # Clients' files often carry `Accept` and the like, which must fit each request.
    return {
        name: value.strip()
        for name, value in headers.items()
        if name.lower() not in _WRITTEN_BY_GATEWAY
    }


def _forwarded(headers: dict[str, str]) -> dict[str, str]:
    _check_names(headers)
    targets = set()
    for source, target in headers.items():
        if not HEADER_NAME.fullmatch(target):
            raise Invalid(f"{_NAME_ADVICE}; fixed values belong under `headers`", source)
        for name in (source, target):
            if name.lower() in _NEVER_FORWARDED or name.lower().startswith("mcp-"):
                raise Invalid(
                    f"{name} cannot be forwarded: cookies, Mcp-* and hop-by-hop headers belong "
                    "to one connection; use a header of your own, such as X-Upstream-Token",
                    source,
                )
        if target.lower() in targets:
            raise Invalid("fills the same upstream header as another entry; keep one", source)
        targets.add(target.lower())
    return headers


StaticHeaders = Annotated[dict[str, Word], AfterValidator(_static)]
ForwardedHeaders = Annotated[dict[str, Filled], AfterValidator(_forwarded)]
