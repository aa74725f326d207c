"""Who gets a name that several backends list, and the merged entries that follow from that."""

from collections.abc import Iterable

from gateway.protocol import methods
from gateway.protocol.caller import Rules
from gateway.protocol.encoding import wire
from gateway.protocol.methods import Kind
from gateway.routing.catalog import task_support
from gateway.routing.catalog.view import View
from gateway.routing.mount import Mount
from gateway.routing.naming import names
from gateway.routing.naming.entries import Definition
from gateway.routing.naming.listing import Listing

Part = tuple[Mount, Listing]


def _owners(
    view: View, kind: Kind, parts: Iterable[Part], rules: Rules | None
) -> tuple[dict[str, tuple[Mount, str, Definition]], list[tuple[str, Mount]]]:
    """Each exposed name's owner, own name and entry; and those who lost a name to another."""
    owners: dict[str, tuple[Mount, str, Definition]] = {}
    losers = []
    for mount, listing in parts:
        for own, definition in listing.entries.items():
            if rules and not listing.judged and not mount.names.passes(rules, kind, own):
                continue
            name = view.expose(mount, kind, own)
            # Without a prefix such a URI has no other form, and could cost a client the list.
            if kind is methods.RESOURCES and name == own and not (view.own or names.as_url(name)):
                continue
            if name in owners:
                # As in routing, a prefix beats the order of the config.
                if name == own or owners[name][1] != name:
                    losers.append((name, mount))
                    continue
                losers.append((name, owners.pop(name)[0]))
            owners[name] = mount, own, definition
    return owners, losers


def encode(
    view: View,
    kind: Kind,
    parts: Iterable[Part],
    rules: Rules | None,
    optional: task_support.Optional,
) -> bytes:
    """The JSON array that a caller with these rules gets."""
    extra = view.tools if kind is methods.TOOLS else {}
    bodies = [
        task_support.entry(
            definition.body if name == own else mount.names.renamed(kind, definition, name),
            mount,
            definition,
            optional,
        )
        for name, (mount, own, definition) in _owners(view, kind, parts, rules)[0].items()
        if definition.body and name not in extra
    ]
    return b"[%b]" % b",".join((*bodies, *(wire.encode(t.definition) for t in extra.values())))


def clashes(view: View) -> list[dict[str, str]]:
    """By the latest lists. Only unprefixed upstreams and web URIs can clash."""
    found = []
    for kind in methods.KINDS:
        if kind.by_uri or any(not mount.names.prefix for mount in view.mounts):
            parts = [(m, m.latest[kind]) for m in view.mounts if kind in m.latest]
            owners, losers = _owners(view, kind, parts, None)
            found += [
                {"kind": kind.key, "name": name, "winner": owners[name][0].name, "loser": m.name}
                for name, m in losers
            ]
    return found
