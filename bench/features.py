"""Ways to call a tool, each beside a plain call to the same kind of upstream."""

from dataclasses import replace

from bench.measure import Bench
from bench.report import Row
from bench.trial import Trial, Upstreams

CALL = Trial("tools/call")
_TWO_ARGUMENTS = replace(CALL, upstreams=Upstreams(tool_properties=2))
_SIGNED_IN = replace(CALL, auth="jwt")
_PROGRAM = Upstreams(era="handshake", transport="stdio")
_IN_PYTHON = replace(CALL, in_python=True)

# The trial, its plain call, and how many requests the client makes.
WAYS = {
    "through search": (replace(CALL, feature="search"), CALL, 1),
    "through an override": (replace(_TWO_ARGUMENTS, feature="override"), _TWO_ARGUMENTS, 1),
    "with the caller's own token": (replace(_SIGNED_IN, feature="account"), _SIGNED_IN, 1),
    "as a task": (replace(_IN_PYTHON, upstreams=Upstreams(tasks=True)), _IN_PYTHON, 2),
    "with a round for roots": (
        replace(_IN_PYTHON, upstreams=replace(_PROGRAM, asks_roots=True)),
        replace(_IN_PYTHON, upstreams=_PROGRAM),
        2,
    ),
}


async def calls(bench: Bench) -> list[Row]:
    """By CPU time, since clients in Python cannot keep the gateway's core busy."""
    figures = await bench.measure(*(trial for way in WAYS.values() for trial in way[:2]))
    return [
        Row(
            f"call {work}: round trips in a second of CPU",
            *("/s", trips / ours.cpu, "plain call", 1 / plain.cpu),
            at_least=0.8,
        )
        for (work, (*_, trips)), ours, plain in zip(
            WAYS.items(), figures[::2], figures[1::2], strict=True
        )
    ]
