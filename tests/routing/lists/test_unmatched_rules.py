"""A rule that matches nothing is reported, and one that may yet match is not."""

import pytest


@pytest.fixture
async def db(upstream):
    db = await upstream()
    db.tool("drop-table")
    db.prompt("explain")
    db.resource("db://schema")
    db.template("db://tables/{name}")
    return db


async def warnings(gateway, *kinds):
    client = await gateway.connect()
    for kind in kinds:
        await client.request(f"{kind}/list")
    return (await gateway.status())["warnings"]


ALL = ("prompts", "tools", "resources", "resources/templates")


@pytest.mark.parametrize(
    ("entry", "profile", "where", "meant"),
    [
        ({}, {"deny": ["sql__drop_table"]}, "profiles.p.deny", "sql__drop-table"),
        ({}, {"deny": ["*__drop_*"]}, "profiles.p.deny", "sql__drop-table"),
        ({}, {"deny": ["db__drop-table"]}, "profiles.p.deny", "sql__drop-table"),
        ({}, {"deny": ["sql__db://shema"]}, "profiles.p.deny", "sql__db://schema"),
        ({}, {"deny": ["*__wipe"]}, "profiles.p.deny", None),
        ({}, {"allow": ["sqll__*"]}, "profiles.p.allow", "sql__*"),
        ({}, {"search": {"pinned": ["sql__explain_"]}}, "profiles.p.search.pinned", "sql__explain"),
        ({"include": ["explian"]}, {}, "mcpServers.db.include", "explain"),
        ({"exclude": ["sql__drop-table"]}, {}, "mcpServers.db.exclude", "drop-table"),
        ({"exclude_tools": ["drop*"]}, {}, "mcpServers.db.exclude_tools", "drop-table"),
        ({"include_tools": ["explain"]}, {}, "mcpServers.db.include_tools", None),
        ({"overrides": {"drop_table": {"name": "x"}}}, {}, "mcpServers.db.overrides", "drop-table"),
        (
            {"overrides": {"explain": {"arguments": {"a": "b"}}}},
            {},
            "mcpServers.db.overrides.explain.arguments",
            None,
        ),
    ],
)
async def test_it_is_reported_once_with_the_nearest_name(
    db, serve, caplog, entry, profile, where, meant
):
    servers, profiles = {"db": db.entry(prefix="sql", **entry)}, {"p": profile}
    gateway = await serve(servers, profiles=profiles)
    (warning,) = await warnings(gateway, *ALL)
    assert warning.startswith(f"{where}: ")
    assert warning.partition("; did you mean ")[2] == (f"{meant!r}?" if meant else "")
    await gateway.apply(servers, profiles=profiles)
    assert await warnings(gateway) == [warning]
    assert caplog.text.count(f"{where}: ") == 1


async def test_rules_that_match_or_may_match_are_not_reported(db, serve):
    deny = ["db__*", "db__drop-*", "db__tell", "db__db://tables/users", "down__x"]
    entry = db.entry(exclude=["drop-table"], overrides={"explain": {"name": "tell"}})
    servers = {"db": entry, "down": {"command": "no-such-program"}}
    assert await warnings(await serve(servers, profiles={"p": {"deny": deny}}), *ALL) == []


async def test_only_a_sure_slip_is_reported_before_all_lists_are_known(db, serve):
    deny = ["db__explain", "db__drop_table", "db__wipe"]
    gateway = await serve({"db": db}, profiles={"p": {"deny": deny}})
    assert await warnings(gateway) == []
    assert [each.split("'")[1] for each in await warnings(gateway, "tools")] == deny[1:2]
    assert [each.split("'")[1] for each in await warnings(gateway, "prompts")] == deny[1:]


async def test_a_warning_ends_when_the_name_appears(db, serve):
    gateway = await serve({"db": db.entry(exclude_tools=["wipe"], cache_ttl=0)})
    assert len(await warnings(gateway, "tools")) == 1
    db.tool("wipe")
    assert await warnings(gateway, "tools") == []
