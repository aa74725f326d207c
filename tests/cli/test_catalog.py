"""Search and overrides, as the commands meet them."""

import json

RENAMED = {"search": {"name": "find", "arguments": {"q": "x"}}}


async def test_list_searches_the_tools_that_search_keeps_out_of_the_list(cli, docs, spawn):
    docs.tool("erase", description="Deletes pages")
    cli.configure({"docs": docs}, search=True)

    async def names(*options):
        return [
            tool["name"] for tool in (await cli("list", "tools", "--json", *options)).json["tools"]
        ]

    assert await names("--search", "delete a page") == ["docs__erase"]
    gateway = await spawn({"docs": docs}, profiles={"p": {"search": True, "deny": ["*__erase"]}})
    assert await names("--search", "", "--url", gateway.url + "/profiles/p/mcp") == ["docs__search"]


async def test_the_lock_goes_by_the_upstreams_own_definition(cli, docs):
    schema = {"type": "object", "properties": {"q": {}}}
    docs.tool("search", inputSchema=schema)
    profiles = {"p": {"deny": ["docs__find"]}}
    cli.configure({"docs": docs.entry(overrides=RENAMED)}, lock_file="gw.lock", profiles=profiles)
    await cli("lock")
    servers = json.loads((cli.folder / "gw.lock").read_text())["servers"]
    assert servers["docs"]["tools"] == [{"name": "search", "inputSchema": schema}]
    assert "lock file" not in (await cli("check")).out
    docs.tool("search", inputSchema=schema | {"properties": {"q": {"description": "New"}}})
    checked = (await cli("check")).out
    assert "written: 1 changed\n" in checked
    assert "matches nothing" not in checked
    assert "Accepted: 1 changed" in (await cli("lock", "docs__find")).out


async def test_check_says_why_a_model_does_not_load(cli, docs):
    cli.configure({"docs": docs}, search={"model": "./nowhere"})
    ran = await cli("check")
    assert ran.status == 1
    assert "nowhere' did not load: it needs tokenizer.json" in ran.out


async def test_a_gateway_that_does_not_search_loads_none_of_its_libraries(cli, docs):
    cli.configure({"docs": docs})
    imported = (await cli("list", PYTHONPROFILEIMPORTTIME="1")).err
    assert "gateway.search.searcher" in imported
    assert "numpy" not in imported
