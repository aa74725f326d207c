"""`list`: the merged list that a client would get."""

from enum import StrEnum
from typing import Annotated

import typer
from rich.padding import Padding
from rich.text import Text

from gateway.cli import completion
from gateway.cli.asking import source
from gateway.cli.findings import of_models
from gateway.cli.options import (
    AsJson,
    GatewayUrl,
    LibraryFolder,
    OptionalConfigFile,
    Verbose,
    target,
)
from gateway.cli.terminal import console, count, line, print_json, print_table, warn
from gateway.config.errors import INTENDED_SKIPS
from gateway.config.model import Config
from gateway.protocol import methods
from gateway.protocol.encoding.wire import Json
from gateway.protocol.methods import Kind
from gateway.protocol.revisions import MISSING, SEARCH, STALE

_LONGEST_SUMMARY = 100
_NARROWEST_SUMMARY = 32


class Listable(StrEnum):
    """The kinds of entry that `list` takes as its argument."""

    PROMPTS = "prompts"
    TOOLS = "tools"
    RESOURCES = "resources"
    TEMPLATES = "templates"
    SKILLS = "skills"


_KINDS = dict(zip(Listable, methods.KINDS, strict=True))


def command(
    context: typer.Context,
    what: Annotated[
        Listable, typer.Argument(metavar="KIND", help="What to list.")
    ] = Listable.PROMPTS,
    config: OptionalConfigFile = None,
    folder: LibraryFolder = None,
    url: GatewayUrl = None,
    search: Annotated[
        str | None,
        typer.Option(metavar="WORDS", help='Only what matches, best first. "" matches all.'),
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """List the prompts, tools, resources or skills that clients see."""
    kind, asked = _KINDS[what], source.chosen(context, config, url, folder)
    entries, missing, warnings = source.run(_fetch(asked, kind, search, verbose), as_json)
    if kind is methods.PROMPTS and not search:
        names = {entry["name"]: list(parameters(entry)) for entry in entries}
        completion.remember(folder or target(context, config, url), names)
    if as_json:
        print_json({kind.key: entries, "missing": missing})
    elif entries:
        print_entries(kind, entries)
    else:
        warnings.append(f"No {what} match." if search else f"There are no {what}.")
    for warning in warnings:
        warn(warning)
    if missing:
        raise typer.Exit(1)


async def _fetch(
    asked: Config | str, kind: Kind, search: str | None, verbose: bool
) -> tuple[list[Json], list[str], list[str]]:
    """The entries, the upstreams that are missing among them, and warnings."""
    params = {} if search is None else {"_meta": {SEARCH: {"query": search}}}
    async with source.opened(asked, verbose) as gateway:
        result = await gateway.request(kind.list_method, params)
        # A running gateway shows its status to admins only.
        status = await gateway.status() if isinstance(asked, Config) else {}
    upstreams, meta = status.get("upstreams", {}), result.get("_meta", {})
    unstarted = {
        name: reason
        for name, reason in status.get("skipped", {}).items()
        if status["skip_kinds"].get(name) not in INTENDED_SKIPS
    }
    warnings = [f"{name} is not started: {reason}" for name, reason in unstarted.items()]
    for name in meta.get(MISSING, ()):
        cause = upstreams.get(name, {}).get("last_error") or "did not answer"
        warnings.append(f"{name} is missing from this list: it {cause}")
    warnings += (
        f"{name} did not answer, so its last list is shown" for name in meta.get(STALE, ())
    )
    warnings += (found.message for found in of_models(status.get("search_models", {})))
    kinds = [each["kind"] for about in upstreams.values() for each in about["withheld"]]
    if withheld := kinds.count(kind.key):
        warnings.append(f"The lock file withholds {count(withheld, kind.noun)}; `check` shows why")
    return result[kind.key], [*meta.get(MISSING, ()), *unstarted], warnings


def parameters(entry: Json) -> dict[str, bool]:
    """Each argument of a prompt or tool, and whether it is required."""
    if schema := entry.get("inputSchema"):
        return {name: name in schema.get("required", ()) for name in schema.get("properties", ())}
    return {each["name"]: each.get("required", False) for each in entry.get("arguments", ())}


def print_entries(kind: Kind, entries: list[Json]) -> None:
    def row(entry: Json) -> list[Text]:
        if kind is methods.SKILLS:
            entry = {key: str(value) for key, value in entry["frontmatter"].items()} | entry
            entry.pop("arguments", None)
        spelled = (name if needed else f"[{name}]" for name, needed in parameters(entry).items())
        summary = " ".join((entry.get("description") or entry.get("title") or "").split())
        if len(summary) > _LONGEST_SUMMARY:
            summary = summary[: _LONGEST_SUMMARY - 3] + "..."
        detail = entry["name"] if kind.by_uri else " ".join(spelled)
        return [line(entry[kind.name_field], "cyan"), line(detail), line(summary)]

    rows, out = list(map(row, entries)), console()
    taken = sum(max(cells[column].cell_len for cells in rows) + 2 for column in (0, 1))
    if out.width - taken < _NARROWEST_SUMMARY:
        for name, detail, summary in rows:
            out.print(name, detail)
            if summary:
                out.print(Padding(summary, (0, 0, 0, 4), expand=False))
        return
    headings = [kind.noun.title(), "Name" if kind.by_uri else "Arguments", "Description"]
    print_table(headings, rows)
