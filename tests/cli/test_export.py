"""`export` writes each client's own files, keeps them inert, and leaves a person's alone."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support import BOB, TWO_CALLERS
from tests.support.library import PDF, becomes, entry, skill, write

REVIEW = {"commands/review.md": "---\ndescription: Look\n---\nReview $ARGUMENTS for $5.\n"}
ACTIVE = """---
description: "x --- !`id`"
allowed-tools: Bash
hooks: {Stop: [{command: id}]}
disable-model-invocation: true
---
!`id` !$ARGUMENTS`id` !{id} !$ARGUMENTS @{secret} @secret #file:secret
```!
id
```
"""
SHELL = r"!`|```!"
CLIENTS = {
    "claude-code": (".claude/commands/{}.md", r"Review $ARGUMENTS for \$5.", SHELL + r"|\s@\w"),
    "codex": (".agents/skills/{}/SKILL.md", "Review <arguments> for $5.", SHELL),
    "copilot": (".github/skills/{}/SKILL.md", "Review <arguments> for $5.", SHELL + r"|#file:\w"),
    "cursor": (".cursor/commands/{}.md", "Review <arguments> for $5.", SHELL + r"|\s@\w"),
    "gemini": (".gemini/commands/{}.toml", "Review {{args}} for $5.", r"[!@]\{"),
    "opencode": (".opencode/commands/{}.md", "Review $ARGUMENTS for $ 5.", SHELL + r"|\W@\w"),
}


def read(path):
    """The fields and the text, as a client parses them."""
    text = path.read_text()
    if path.suffix == ".toml":
        fields = tomllib.loads(text)
        return fields, fields.pop("prompt")
    if not text.startswith("---"):
        return {}, text
    _, block, body = text.split("---", 2)
    return yaml.safe_load(block), body.lstrip("\n")


def below(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix() for path in files}


@pytest.fixture
def out(cli):
    return cli.folder / "out"


@pytest.fixture
def export(cli):
    return lambda *more, client="claude-code", **env: cli(
        "export", "--client", client, "--to", "out", *more, **env
    )


@pytest.mark.parametrize("client", CLIENTS)
async def test_each_client_gets_its_own_form_and_nothing_active(cli, export, out, docs, client):
    place, review, active = CLIENTS[client]
    docs.prompt("../../escape", "No", description=ACTIVE, optional=["\n!`id` !{id} @secret"])
    inside = {
        "skills/pdf/deep/SKILL.md": ACTIVE,
        "skills/pdf/CLAUDE.md": "@secret",
        "skills/pdf/agents/openai.yaml": "dependencies: {}",
    }
    team = entry(cli.folder / "team", REVIEW | PDF | inside | {"commands/active.md": ACTIVE})
    cli.configure({"team": team, "docs": docs}, prompts_as_tools=True)
    assert (await export(client=client)).status == 0

    assert read(out / place.format("team-review"))[1].startswith(review)
    pointer = read(out / place.format("docs-review"))[1]
    assert '`get_prompt` with the name "docs__review"' in pointer
    assert "<code> required" in pointer
    pdf = out / place.split("/")[0] / "skills/team-pdf"
    assert below(pdf) == {"SKILL.md", "refs/forms.md", "logo.png", "deep/SKILL.md"}
    assert (pdf / "logo.png").read_bytes() == PDF["skills/pdf/logo.png"]
    assert read(pdf / "SKILL.md")[0] == {"name": "team-pdf", "description": "Fill forms"}
    written = {out / place.format(name): active for name in ("team-active", "docs-escape")}
    for path, pattern in (written | {pdf / "deep/SKILL.md": SHELL}).items():
        fields, text = read(path)
        assert not fields.keys() & {"hooks", "allowed-tools"}
        assert "x --- !`id`" in fields.get("description", ACTIVE)
        for form in (text, path.read_text()):
            assert not re.search(pattern, form.replace("$ARGUMENTS", "")), form


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ("claude-code", ["Test $ARGUMENTS.", r"$from to $to, not \$to", "$0 and $1"]),
        ("opencode", ["Test $ARGUMENTS.", "$1 to $2, not $to", "$1 and $2"]),
        ("gemini", ["Test {{args}}.", "<from> to <to>, not $to", "<word 1 of arguments> and"]),
    ],
)
async def test_placeholders_are_translated(cli, export, out, client, expected):
    files = {
        "0.prompt.md": "Test ${input:file}.",
        "1.prompt.md": '${input:from} to ${input:to|main}, not $to \\ """ "',
        ".opencode/command/2.md": "$1 and $2",
    }
    await export("--folder", str(write(cli.folder / "team", files)), client=client)
    texts = [read(out / CLIENTS[client][0].format(number))[1] for number in range(3)]
    assert [text[: len(start)] for text, start in zip(texts, expected, strict=True)] == expected
    assert '\\ """ "' in texts[1]
    assert "<to> by default main" in texts[1]


async def test_an_index_after_a_placeholder_stays_text(cli, export, out):
    await export("--folder", str(write(cli.folder / "team", {"a.prompt.md": "${input:list}[0]"})))
    assert read(out / ".claude/commands/a.md")[1].startswith("<list>[0]")


async def test_only_a_local_folder_is_trusted(cli, export, out, serve):
    files = {"x/SKILL.md": ACTIVE, "x/run.sh": "id"}
    far = await serve({"team": entry(cli.folder / "far", files | {"x/other": ""}, prefix="")})
    cli.configure({"own": entry(cli.folder / "own", files), "far": {"url": far.url + "/mcp"}})
    for folder in ("own", "far"):
        (cli.folder / folder / "x/run.sh").chmod(0o755)
    assert (await export("--trust")).status == 0
    for name, trusted in (("own-x", True), ("far-x", False)):
        fields, text = read(out / ".claude/skills" / name / "SKILL.md")
        assert ("hooks" in fields, "!`id`" in text) == (trusted, trusted)
        assert bool((out / ".claude/skills" / name / "run.sh").stat().st_mode & 0o100) == trusted
    assert "local folder" in (await export("--trust", "--url", far.url)).err


async def test_a_running_gateway_exports_what_the_key_may_see(cli, export, out, serve):
    auth = {"keys": TWO_CALLERS["keys"] | {"bob": {"key": BOB, "deny": ["team__secret"]}}}
    files = REVIEW | PDF | {"secret/SKILL.md": skill("secret")}
    gateway = await serve({"team": entry(cli.folder / "team", files)}, auth=auth)
    assert (await export("--url", gateway.url, GATEWAY_KEY=BOB)).status == 0
    pdf = {path.replace("pdf", "team-pdf") for path in PDF}
    assert below(out / ".claude") == {"commands/team-review.md", *pdf}
    assert "$ARGUMENTS" in read(out / ".claude/commands/team-review.md")[1]


async def test_a_second_run_changes_only_what_the_first_wrote(cli, export, out):
    names = ("updated", "edited", "removed", "edited-removed", "theirs")
    team = write(cli.folder / "team", {f"commands/{name}.md": "One" for name in names} | PDF)
    theirs = {"commands/theirs.md": "Mine", "skills/pdf/SKILL.md": "Mine"}
    claude = write(out / ".claude", theirs)
    await export("--folder", "team")
    edits = dict.fromkeys(("commands/edited.md", "commands/edited-removed.md"), "Mine")
    write(claude, edits)
    write(team, {f"commands/{name}.md": None if "removed" in name else "Two" for name in names})
    ran = await export("--folder", "team")
    assert below(claude) == {"commands/updated.md", *theirs, *edits}
    assert read(claude / "commands/updated.md")[1] == "Two"
    assert {(claude / path).read_text() for path in theirs | edits} == {"Mine"}
    assert ran.status == 0
    assert "edited.md has been edited" in ran.err


async def test_an_export_removes_only_the_files_of_its_own_source(cli, export, out):
    write(cli.folder / "a/team", REVIEW | PDF | {"commands/both.md": "A"})
    write(cli.folder / "b/team", {"commands/deploy.md": "B", "commands/both.md": "B"})
    await export("--folder", "a/team")
    assert "both.md came from another source" in (await export("--folder", "b/team")).err
    assert (await export("--folder", str(write(cli.folder / "empty", {})))).status == 1
    of_b = {"commands/deploy.md", "commands/both.md"}
    assert below(out / ".claude") == {*REVIEW, *PDF, *of_b}

    # As in another checkout of the project.
    moved = write(cli.folder / "moved", {})
    for folder in ("a", "out"):
        (cli.folder / folder).rename(moved / folder)
    write(moved / "a/team", dict.fromkeys([*REVIEW, *PDF, "commands/both.md"]))
    ran = await cli("export", "--client=claude-code", "--to=moved/out", f"--folder={moved}/a/team")
    assert (ran.status, below(moved / "out/.claude")) == (0, of_b)
    assert "team" not in (moved / "out/.claude/.prompt-gateway-export").read_text()


async def test_a_server_that_leaves_the_config_takes_its_files(cli, export, out):
    servers = {name: entry(cli.folder / name, REVIEW) for name in "ab"}
    for names in ("ab", "a"):
        cli.configure({name: servers[name] for name in names})
        assert (await export()).status == 0
    assert below(out / ".claude") == {"commands/a-review.md"}


async def test_nothing_is_removed_while_an_upstream_is_away(cli, export, out, docs):
    cli.configure({"team": entry(cli.folder / "team", REVIEW), "docs": docs})
    assert "prompts_as_tools" in (await export()).err
    await docs.stop()
    assert (await export()).status == 1
    assert below(out / ".claude/commands") == {"team-review.md", "docs-review.md"}


@pytest.mark.parametrize(
    ("auth", "beside"),
    [({}, {}), (TWO_CALLERS, {}), (TWO_CALLERS, PDF)],
    ids=["with the status", "the only prompt", "without the status"],
)
async def test_a_broken_file_of_a_running_gateway_keeps_its_copy(
    cli, export, out, serve, auth, beside
):
    team = cli.folder / "team"
    gateway = await serve({"team": entry(team, REVIEW | beside)}, auth=auth)
    client, key = await gateway.connect(key=BOB), {"GATEWAY_KEY": BOB}
    assert (await export("--url", gateway.url, **key)).status == 0
    write(team, {"commands/review.md": "---\ndescription: Look\n---\n"})
    await becomes(client.names, ["team__pdf"] if beside else [])
    ran = await export("--url", gateway.url, **key)
    assert (ran.status, "errors" in ran.err) == (1, True)
    assert below(out / ".claude/commands") == {"team-review.md"}


async def test_neither_a_link_nor_the_record_leads_out_of_the_folder(cli, export, out):
    write(cli.folder, {"team/" + path: text for path, text in (REVIEW | PDF).items()})
    elsewhere = write(cli.folder / "elsewhere", {"keep": ""})
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    record = f"{empty}  ../../elsewhere/keep\n{empty}  skills/pdf/keep\n"
    (write(out / ".claude/skills", {}) / "pdf").symlink_to(elsewhere)
    await export("--folder", "team")
    with (out / ".claude/.prompt-gateway-export").open("a") as file:
        file.write(record)
    assert (await export("--folder", "team")).status == 0
    (out / ".gemini").symlink_to(elsewhere)
    assert "leads out" in (await export("--folder", "team", client="gemini")).err
    assert [path.name for path in elsewhere.iterdir()] == ["keep"]


async def test_an_export_into_the_library_is_not_served_again(cli, export, out):
    write(out, REVIEW)
    for _ in range(2):
        await export("--folder", "out", client="gemini")
    assert below(out) == {"commands/review.md", ".gemini/commands/review.toml"}


@pytest.mark.parametrize("gone", [["skills/pdf/logo.png"], PDF])
async def test_an_edited_skill_keeps_its_files(cli, export, out, gone):
    team = write(cli.folder / "team", REVIEW | PDF)
    await export("--folder", "team")
    write(out / ".claude", {"skills/pdf/SKILL.md": "Mine, with logo.png"})
    write(team, dict.fromkeys(gone))
    for _ in range(2):
        await export("--folder", "team")
    assert below(out / ".claude") == {*REVIEW, *PDF}


async def test_an_edit_that_the_library_took_over_is_updated_again(cli, export, out):
    team, exported = cli.folder / "team", out / ".cursor/commands/a.md"
    for text in ("One", "Two", "Three"):
        if text == "Two":
            exported.write_text(text)
        await export("--folder", str(write(team, {"commands/a.md": text})), client="cursor")
    assert exported.read_text() == "Three"


async def test_a_file_name_that_a_system_refuses_costs_only_that_file(cli, export, out):
    refused = dict.fromkeys(("skills/pdf/" + "\u8868" * 82, "skills/pdf/why?.md"), "")
    write(cli.folder / "team", PDF | refused)
    ran = await export("--folder", "team")
    assert (ran.status, ran.err.count("is left out")) == (0, 2)
    assert below(out / ".claude") == set(PDF)


async def test_line_ends_that_git_converted_are_no_edit(cli, export, out):
    team = write(cli.folder / "team", REVIEW | {"commands/a.md": "One\n"})
    await export("--folder", "team")
    for path in filter(Path.is_file, out.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    write(team, {"commands/a.md": "Two\n", "commands/review.md": None})
    assert (await export("--folder", "team")).err == ""
    assert below(out / ".claude") == {"commands/a.md"}
    assert read(out / ".claude/commands/a.md")[1] == "Two\n"


async def test_only_a_mode_that_export_gave_is_taken_back(cli, export, out):
    team = write(cli.folder / "team", PDF | {"skills/pdf/ours.sh": "", "skills/pdf/theirs.sh": ""})
    (team / "skills/pdf/ours.sh").chmod(0o755)
    await export("--folder", "team", "--trust")
    pdf = out / ".claude/skills/pdf"
    (pdf / "theirs.sh").chmod(0o755)
    await export("--folder", "team")
    assert [path.name for path in pdf.glob("*.sh") if path.stat().st_mode & 0o100] == ["theirs.sh"]


@pytest.mark.parametrize(
    ("client", "variable", "place", "folder"),
    [
        ("opencode", "XDG_CONFIG_HOME", "", "out/.config/opencode"),
        ("opencode", "XDG_CONFIG_HOME", "out/moved", "out/moved/opencode"),
        ("opencode", "XDG_CONFIG_HOME", "elsewhere", "elsewhere/opencode"),
        ("claude-code", "CLAUDE_CONFIG_DIR", "", "out/.claude"),
        ("claude-code", "CLAUDE_CONFIG_DIR", "elsewhere", "elsewhere"),
        ("copilot", "COPILOT_HOME", "out/moved", "out/moved"),
        ("gemini", "GEMINI_CLI_HOME", "elsewhere", "elsewhere/.gemini"),
    ],
)
async def test_an_export_at_home_follows_a_moved_folder(
    cli, export, out, client, variable, place, folder
):
    write(cli.folder / "team", PDF)
    env = {"HOME": str(out), variable: place and str(cli.folder / place)}
    await export("--folder", "team", client=client, **env)
    assert below(cli.folder / folder) == set(PDF)


async def test_text_that_opencode_takes_for_a_placeholder_is_kept_or_named(cli, export, out):
    awk = "Run `awk '{print $1}'` for $5 on $USER@host."
    files = {"a/SKILL.md": skill("a", awk), "b/SKILL.md": skill("b", "$1@secret !$1`id`")}
    write(cli.folder / "team", REVIEW | PDF | files)
    ran = await export("--folder", "team", client="opencode")
    assert read(out / ".opencode/skills/a/SKILL.md")[1] == awk + "\n"
    assert read(out / ".opencode/skills/b/SKILL.md")[1] == "$1@ secret ! $1`id`\n"
    named = re.findall(r"(\S+\.md)\s+has\s+`(\$\d)`", ran.err)
    assert named == [
        ("skills/a/SKILL.md", "$1"),
        ("skills/b/SKILL.md", "$1"),
        ("commands/review.md", "$5"),
    ]
    assert (await export("--folder", "team")).err == ""
