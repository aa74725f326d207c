"""The skills extension, from a library and from other servers."""

import hashlib

import pytest
from mcp import Client
from mcp.extensions.skills.client import SkillsClient, SkillsClientExtension

from tests.support import ANN, BOB, ERAS, TWO_CALLERS, failure
from tests.support.library import PDF, entry, problems, skill

EXTENSION = "io.modelcontextprotocol/skills"
ODD = "\ufeff---\r\nname: odd\r\ndescription: D\r\nmetadata: {on: yes, day: 2026-01-02, n: 1e3}\r\n"
FILES = PDF | {
    "not-its-name/SKILL.md": ODD + "---\r\nText\r\n",
    "not-its-name/a b#ü.txt": b"caf\xe9",
    "outer/SKILL.md": skill("outer"),
    "outer/parts/inner/SKILL.md": skill("inner"),
    "web/twin/SKILL.md": skill("twin", "Web"),
    "api/twin/SKILL.md": skill("twin", "API"),
}


async def uris(client):
    return [each["uri"] for each in (await client.request("skills/list"))["skills"]]


@pytest.mark.parametrize("head", ["", "team/", "far/team/"])
async def test_the_official_client_verifies_every_file(serve, folder, head):
    gateway = await serve({"team": entry(folder, FILES, prefix="team" if head else "")})
    if head.startswith("far"):
        gateway = await serve({"far": {"url": gateway.url + "/mcp"}})
    async with Client(gateway.url + "/mcp", extensions=[SkillsClientExtension()]) as client:
        host: SkillsClient = client.extension(SkillsClientExtension)
        listed = (await host.list_skills()).skills
        names = ["api-twin/twin", "inner", "odd", "outer", "pdf", "web-twin/twin"]
        assert [each.uri for each in listed] == [f"skill://{head}{n}/SKILL.md" for n in names]
        read = set()
        for each in listed:
            assert (await host.get_skill(each.uri)).skill == each
            read |= {(await host.read_file(each, file.uri)).content for file in each.resources}
        assert read == {c if isinstance(c, bytes) else c.encode() for c in FILES.values()}
        children = (await host.read_directory(f"skill://{head}pdf")).resources
        assert {each.name: each.mime_type for each in children} == {
            "pdf": "text/markdown",
            "logo.png": "image/png",
            "refs": "inode/directory",
        }


@pytest.mark.parametrize("method", ["skills/get", "resources/directory/read", "resources/read"])
async def test_what_is_not_served_is_an_invalid_parameter(serve, folder, method):
    client = await (await serve({"team": entry(folder, PDF | {"skills/pdf/.env": "x"})})).connect()
    for path in ("team/pdf/.env", "team/pdf/../pdf/SKILL.md", "team/none/SKILL.md", "other/pdf"):
        assert (await failure(client.request(method, {"uri": f"skill://{path}"}))).code == -32602


@pytest.mark.parametrize(
    ("files", "where", "cause"),
    [
        ({"x/SKILL.md": "Only text"}, "warning x/SKILL.md:1", "needs a `name`"),
        ({"x/SKILL.md": skill("x_")}, "warning x/SKILL.md:2", "needs a `name`"),
        ({"x/SKILL.md": "---\nname: x\n---\nText"}, "warning x/SKILL.md:1", "`description`"),
        ({"x/SKILL.md": skill("x", more="a: b: c\n")}, "error x/SKILL.md:4", "not valid YAML"),
        ({"x/SKILL.md": skill("x", more="name: x\n")}, "error x/SKILL.md:4", "repeated"),
        ({"x/SKILL.md": skill("x", more="a: &a 1\nb: *a\n")}, "error x/SKILL.md:5", "alias"),
        ({"x/SKILL.md": "\n" + skill("x")}, "error x/SKILL.md:1", "line 1"),
        (
            {"x/SKILL.md": skill("x")} | {f"x/{number}": "" for number in range(512)},
            "warning x/SKILL.md:None",
            "512 files",
        ),
    ],
)
async def test_a_skill_that_hosts_would_refuse_is_only_a_prompt(library, files, where, cause):
    gateway, client = await library(files)
    (name,) = await client.names()
    assert await client.text(name)
    assert await uris(client) == []
    message = (await problems(gateway))[where]
    assert cause in message
    assert "only as a prompt" in message


@pytest.mark.parametrize("era", ERAS)
async def test_a_client_with_only_tools_reaches_a_skills_files(serve, folder, era):
    client = await (await serve({"team": entry(folder, PDF)}, prompts_as_tools=True)).connect(era)
    text, others = (await client.call("get_prompt", name="team__pdf"))["content"]
    assert text["text"] == "See refs/forms.md.\n"
    assert "refs/forms.md" in others["text"]
    read = await client.tool_text("get_prompt", name="team__pdf", file="refs/forms.md")
    assert read == PDF["skills/pdf/refs/forms.md"]
    assert (await client.call("get_prompt", name="team__pdf", file="../x"))["isError"]


async def test_a_skills_file_needs_none_of_its_arguments(serve, folder):
    required = skill("pdf", more="arguments: [{name: form, required: true}]\n")
    team = entry(folder, PDF | {"skills/pdf/SKILL.md": required})
    client = await (await serve({"team": team}, prompts_as_tools=True)).connect()
    assert (await client.call("get_prompt", name="team__pdf"))["isError"]
    read = await client.tool_text("get_prompt", name="team__pdf", file="refs/forms.md")
    assert read == PDF["skills/pdf/refs/forms.md"]


@pytest.fixture
async def server(upstream):
    """Another server's skills: `refunds`, and `billing` with `audit` inside it."""
    fake = await upstream()
    fake.capabilities["extensions"] = {EXTENSION: {}}
    paths = ["refunds/SKILL.md", "refunds/mail.md", "billing/SKILL.md", "billing/audit/SKILL.md"]
    files = [f"skill://acme/{path}" for path in paths]
    listed = {}
    for uri in files:
        fake.resource(uri, "Text", name="file")
        if uri.endswith("/SKILL.md"):
            digest = "sha256:" + hashlib.sha256(b"Text").hexdigest()
            own = (file for file in files if file.startswith(uri.removesuffix("SKILL.md")))
            listed[uri] = {
                "uri": uri,
                "frontmatter": {"name": uri.split("/")[-2], "description": "D"},
                "resources": [{"uri": file, "digest": digest, "size": 4} for file in own],
            }
    fake.on("skills/list", lambda call: {"skills": list(listed.values())})
    fake.on("skills/get", lambda call: {"skill": listed[call.params["uri"]]})
    return fake


async def test_the_skills_of_servers_and_libraries_are_merged(serve, folder, server, upstream):
    plain = await upstream()
    client = await (
        await serve({"up": server, "plain": plain, "team": entry(folder, PDF)})
    ).connect()
    # One of them cannot read directories.
    assert (await client.describe())["capabilities"]["extensions"] == {EXTENSION: {}}
    first, *_, last = (await client.request("skills/list"))["skills"]
    assert last["uri"] == "skill://team/pdf/SKILL.md"
    files = ["skill://up/acme/refunds/SKILL.md", "skill://up/acme/refunds/mail.md"]
    assert [each["uri"] for each in first["resources"]] == files
    assert (await client.request("skills/get", {"uri": files[0]}))["skill"] == first
    assert await client.resource_text(files[1]) == "Text"
    assert not plain.calls("skills/list")


async def reachable(client, skills):
    """The names of the skills that a client can get at. It must be in every way, or in none."""

    async def works(method, **params):
        try:
            return bool(await client.request(method, params))
        except Exception as error:
            assert error.code == -32602
            return False

    listed, files, prompts = (
        await uris(client),
        await client.names("resources"),
        await client.names(),
    )
    found = set()
    for name, (root, prompt) in skills.items():
        uri = f"skill://{root}/SKILL.md"
        ways = [await works("resources/read", uri=uri), await works("skills/get", uri=uri)]
        ways += [uri in listed, uri in files]
        if prompt:
            ways += [prompt in prompts, await works("prompts/get", name=prompt)]
            ways.append(await works("resources/directory/read", uri=f"skill://{root}"))
        assert len(set(ways)) == 1, (name, ways)
        found |= {name} if ways[0] else set()
    return found


IN_LIBRARY = {
    **{name: (f"team/{name}", f"team__{name}") for name in ("pdf", "outer", "inner")},
    "twin": ("team/web-twin/twin", "team__web-twin"),
}


@pytest.mark.parametrize("by", ["rules", "filter"])
@pytest.mark.parametrize(
    ("allow", "deny", "expected"),
    [
        (["*"], ["pdf"], {"outer", "inner", "twin"}),
        (["*"], ["skill://pdf/SKILL.md"], {"outer", "inner", "twin"}),
        (["*"], ["*/forms.md"], {"outer", "inner", "twin"}),
        (["*"], ["inner"], {"pdf", "twin"}),
        (["*"], ["outer"], {"pdf", "inner", "twin"}),
        (["*"], ["twin"], {"pdf", "outer", "inner"}),
        (["pdf", "outer"], [], {"pdf"}),
        (["skill://pdf/*"], [], {"pdf"}),
    ],
)
async def test_a_rule_permits_or_hides_a_skill_whole(serve, folder, by, allow, deny, expected):
    rules = {"allow": [f"team__{g}" for g in allow], "deny": [f"team__{g}" for g in deny]}
    bob = {"key": BOB, **(rules if by == "rules" else {})}
    filters = {"include": allow, "exclude": deny} if by == "filter" else {}
    auth = {"keys": TWO_CALLERS["keys"] | {"bob": bob}}
    gateway = await serve({"team": entry(folder, FILES, **filters)}, auth=auth)
    assert await reachable(await gateway.connect(key=BOB), IN_LIBRARY) == expected
    if by == "rules":
        assert await reachable(await gateway.connect(key=ANN), IN_LIBRARY) == IN_LIBRARY.keys()


async def test_a_rule_hides_another_servers_skill_under_every_spelling(serve, server):
    server.on("resources/read", lambda call: {"contents": [{"uri": "skill://x", "text": "Any"}]})
    bob = {"key": BOB, "deny": ["up__audit", "up__unlisted"]}
    gateway = await serve({"up": server}, auth={"keys": TWO_CALLERS["keys"] | {"bob": bob}})
    client = await gateway.connect(key=BOB)
    paths = ("refunds", "billing", "billing/audit")
    assert await reachable(client, {p: (f"up/acme/{p}", None) for p in paths}) == {"refunds"}
    for path in ("refunds/../billing/SKILL.md", "%62illing/SKILL.md", "unlisted/SKILL.md"):
        assert (await failure(client.read(f"skill://up/acme/{path}"))).code == -32602


async def test_a_denied_name_also_hides_its_qualified_forms(serve, folder):
    files = {"a/commands/x.md": "A", "b/commands/x.md": "B", "commands/y.md": "Y"}
    client = await (await serve({"team": entry(folder, files, exclude=["x"])})).connect()
    assert await client.names() == ["team__y"]
    assert (await failure(client.get("team__a-x"))).code == -32602
