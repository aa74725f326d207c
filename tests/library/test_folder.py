"""Which files of a folder are served, under which names, and what an edit does."""

import shutil

import pytest

from gateway.library import folder as polling
from gateway.library import limits
from gateway.library.files.reader import Reader
from tests.support import ERAS, failure, until
from tests.support.library import PDF, becomes, entry, problems, skill, write


async def test_each_clients_files_are_found_and_nothing_else(library):
    served = {
        ".claude/commands/git/commit.md": "git-commit",
        ".claude/commands/docs/changelog.md": "docs-changelog",
        ".cursor/commands/plan it.md": "plan-it",
        ".github/prompts/test.prompt.md": "test",
        "anywhere/else.prompt.md": "else",
        ".claude/commands/readme-update.md": "readme-update",
        ".claude/commands/readme_gen.md": "readme_gen",
    }
    ignored = [
        *("README.md", "notes.md", "commands/README.md", "commands/.draft.md"),
        *("commands/README.zh-CN.md", "commands/README_zh.md", "commands/readme-pt_BR.md"),
        *("docs/commands/usage.md", "node_modules/p/commands/x.md", "env/commands/x.md"),
        *("env/pyvenv.cfg", "skills/pdf/commands/inner.md", ".claude/agents/helper.md"),
    ]
    others = {".gemini/commands/fs/grep.toml": 'prompt = "G"', "docs/SKILL.md": skill("manual")}
    others["skills/docs/writer/SKILL.md"] = skill("writer")
    gateway, client = await library(served | dict.fromkeys(ignored, "No") | PDF | others)
    assert await client.names() == sorted([*served.values(), "fs-grep", "manual", "pdf", "writer"])
    assert list(await problems(gateway)) == ["note notes.md:None"]


async def test_a_name_keeps_its_combining_marks(library):
    names = {"हिंदी": "हिंदी", "re\u0301sume\u0301": "résumé", "ที่นี่ 1\ufe0f\u20e3": "ที่นี่-1"}
    _, client = await library({f"commands/{name}.md": name for name in names})
    assert await client.names() == sorted(names.values())


async def test_loose_files_count_in_a_bare_folder_and_in_one_named_prompts(serve, tmp_path):
    files = {"README.md": "No", "review.md": "Review", "git/commit.md": "Commit"}
    servers = {"a": entry(tmp_path / "a", files), "b": entry(tmp_path / "prompts", files | PDF)}
    client = await (await serve(servers)).connect()
    assert await client.names() == ["a__review", "b__git-commit", "b__pdf", "b__review"]


async def test_equal_copies_count_once_and_rivals_all_stay(library):
    gateway, client = await library(
        {
            "web/commands/same.md": "Same\n",
            "api/commands/same.md": "Same\r\n",
            "web/commands/review.md": "Web",
            "api/commands/review.md": "API",
            "commands/test.md": "Markdown",
            "commands/test.toml": 'prompt = "TOML"',
            "commands/web-review.md": "Its own name",
        }
    )
    texts = {name: await client.text(name) for name in await client.names()}
    (renamed,) = (name for name in texts if name.startswith("web-review-"))
    assert texts == {
        "same": "Same\n",
        "api-review": "API",
        renamed: "Web",
        "web-review": "Its own name",
        "command-test": "Markdown",
        "gemini-test": "TOML",
    }
    assert "api-review" in (await problems(gateway))["warning api/commands/review.md:None"]


@pytest.mark.parametrize("follow", [False, True])
async def test_links_reach_nothing_private(library, folder, tmp_path, follow):
    write(tmp_path, {"outside.md": "Outside", ".netrc": "Secret", ".ssh/id_rsa": "Secret"})
    hidden = dict.fromkeys((".env", ".git/config", ".aws/credentials", "skills/pdf/.env"), "Secret")
    write(folder, PDF | hidden | {"commands/real.md": "Real", ".shared/real.md": "Real"})
    links = {
        "commands/alias.md": "../.shared/real.md",
        "skills/pdf/alias.md": "refs/forms.md",
        "commands/out.md": "../../outside.md",
        "commands/env.md": "../.env",
        "commands/git.md": "../.git/config",
        "commands/aws.md": "../.aws/credentials",
        "commands/netrc.md": "../../.netrc",
        "commands/ssh.md": "../../.ssh/id_rsa",
        "commands/gone.md": "nowhere",
        "commands/loop": ".",
        "skills/pdf/env.md": ".env",
        "skills/pdf/other.md": "../../commands/real.md",
    }
    for path, target in links.items():
        (folder / path).symlink_to(target)
    gateway, client = await library({}, follow_links=follow)
    assert await client.names() == ["alias", *["out"] * follow, "pdf", "real"]
    files = [uri.removeprefix("skill://pdf/") for uri in await client.names("resources")]
    assert files == ["SKILL.md", "alias.md", "logo.png", "refs/forms.md"]
    skipped = list(links)[3 if follow else 2 :]
    assert (await problems(gateway)).keys() == {f"warning {path}:None" for path in skipped}


@pytest.mark.parametrize("era", ERAS)
async def test_an_edit_reaches_a_connected_client(library, folder, era):
    gateway, _ = await library({"commands/a.md": "One"} | PDF)
    client = await gateway.connect(era)
    await client.listen("skill://pdf/refs/forms.md")
    assert await client.names() == ["a", "pdf"]
    write(folder, {"commands/a.md": "Two"})
    await client.hears("prompts/list_changed")
    assert await client.text("a") == "Two"
    write(
        folder, {"commands/a.md": None, "commands/new/b.md": "B", "skills/pdf/refs/forms.md": "F"}
    )
    await becomes(client.names, ["new-b", "pdf"])
    assert (await client.hears("resources/updated"))["uri"] == "skill://pdf/refs/forms.md"
    assert await client.resource_text("skill://pdf/refs/forms.md") == "F"


async def test_a_large_library_hears_of_edits_between_its_looks(library, folder, monkeypatch):
    monkeypatch.setattr(polling, "_MOST_POLLED", 0)
    monkeypatch.setattr(polling, "_SHARE_OF_A_CORE", 1e-9)
    monkeypatch.setattr("gateway.library.files.reader._COARSEST_CLOCK_NS", 0)
    monkeypatch.setattr(polling, "_SHORTEST_PAUSE", 0.2)
    changed, looks = Reader.changed, []
    monkeypatch.setattr(Reader, "changed", lambda self: looks.append(changed(self)) or looks[-1])
    _, client = await library({"commands/a.md": "0"})
    for text in "123":
        # From here on, only a notice leads to another look.
        await until(lambda: not looks[-1])
        if text == "2":
            other = write(folder.with_name("other"), {"commands/a.md": text})
            shutil.rmtree(folder)
            other.rename(folder)
        else:
            write(folder, {"commands/a.md": text})
        await becomes(lambda: client.text("a"), text)


async def test_a_crash_while_reading_is_reported_and_an_edit_mends_it(library, folder, monkeypatch):
    monkeypatch.setattr("gateway.library.backend._PAUSE_AFTER_A_CRASH", 0.1)
    with monkeypatch.context() as broken:
        broken.setattr("gateway.library.names.assign", None)
        gateway, client = await library({"commands/a.md": "One"})
        assert "could not be read" in (await failure(client.get("a"))).message
    write(folder, {"commands/a.md": "Two"})
    await gateway.reaches("team", state="up")
    assert await client.text("a") == "Two"


async def test_a_folder_may_go_and_come_back(library, folder):
    gateway, client = await library({"commands/a.md": "One"})
    shutil.rmtree(folder)
    await gateway.reaches("team", state="down")
    error = await failure(client.get("a"))
    assert "cannot read its folder" in error.message
    assert str(folder) not in error.message
    write(folder, {"commands/a.md": "Two"})
    await gateway.reaches("team", state="up")
    await becomes(client.names, ["a"])
    assert await client.text("a") == "Two"


@pytest.mark.parametrize("limit", ["PROMPTS", "LIBRARY_BYTES", "SCANNED_ENTRIES"])
async def test_a_library_over_a_limit_is_refused(library, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    gateway, _ = await library({f"commands/{name}.md": "Text" for name in "abc"})
    status = await gateway.status("team")
    assert (status["state"], status["reason"]) == ("down", "over_limit")
