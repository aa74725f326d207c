"""The commands, on a library of prompt files."""

import asyncio
import re
import shlex
from pathlib import Path

from tests.support import STATELESS, failure
from tests.support.library import PDF, Repository, becomes, entry, skill, write
from tests.support.links import StdioLink
from tests.support.running import COMMAND


async def test_serve_needs_only_a_folder(cli, connect):
    write(cli.folder / "prompts", {"review.md": "Review $ARGUMENTS"})
    process = await cli.start("serve", "--folder", "prompts", "--port", "0")
    while not (said := re.search(rb"Listening on (\S+)", line := await process.stderr.readline())):
        assert line
    client = await connect(said[1].decode())
    assert await client.text("review", arguments="this") == "Review this"
    assert await client.tool_text("get_prompt", name="review") == "Review "


async def test_stdio_and_list_need_only_a_folder(cli, attach):
    write(cli.folder / "prompts", {"review.md": "Review $ARGUMENTS"})
    listed = await cli("list", "--folder", "prompts", "--json")
    assert [each["name"] for each in listed.json["prompts"]] == ["review"]
    process = await cli.start("stdio", "--folder", "prompts", stdin=asyncio.subprocess.PIPE)
    client = await attach(StdioLink(process), STATELESS)
    assert await client.text("review", arguments="this") == "Review this"


async def test_list_ranks_skills_by_their_front_matter(cli):
    write(cli.folder / "team", PDF | {"a/SKILL.md": skill("forms"), "b/SKILL.md": skill("git")})
    ran = await cli("list", "skills", "--folder", "team", "--search", "filling a form", "--json")
    assert [each["frontmatter"]["name"] for each in ran.json["skills"]] == ["pdf", "forms"]


async def test_check_is_a_step_for_ci(cli):
    write(
        cli.folder / "prompts", {"good.md": "Good", "bad.md": "---\na: b\narguments: 7\n---\nBad"}
    )
    ran = await cli("check", "--folder", "prompts")
    assert ran.status == 1
    assert "bad.md:3: `arguments` must be a list" in ran.out
    write(cli.folder / "prompts", {"bad.md": None})
    ran = await cli("check", "--folder", "prompts", "--json")
    assert (ran.status, ran.json["findings"]) == (0, [])


async def test_check_says_what_is_wrong_with_a_whole_library(cli):
    repository = Repository(cli.folder / "remote")
    repository.commit({"commands/a.md": "A"})
    cli.configure({"git": {"git": repository.url}})
    assert (await cli("check")).status == 0
    repository.folder.rename(cli.folder / "away")
    servers = {"empty": entry(cli.folder / "empty", {}), "lost": {"folder": "lost"}}
    cli.configure({"git": {"git": repository.url}, **servers})
    findings = {each["upstream"]: each for each in (await cli("check", "--json")).json["findings"]}
    assert {each["level"] for each in findings.values()} == {"error"}
    assert "does not appear to be a git repository" in findings["git"]["message"]
    assert "no prompt" in findings["empty"]["message"]
    assert str(cli.folder / "lost") in findings["lost"]["message"]


async def test_the_lock_covers_a_prompts_text_and_a_skills_every_file(cli, serve):
    folder = cli.folder / "team"
    servers = {"team": entry(folder, PDF | {"commands/a.md": "A\nOne", "commands/b.md": "B"})}
    lock_file = str(cli.folder / "gateway.lock")
    cli.configure(servers, lock_file=lock_file)
    assert (await cli("lock")).status == 0
    gateway = await serve(servers, lock_file=lock_file)
    client = await gateway.connect()
    assert await client.resource_text("skill://team/pdf/refs/forms.md")
    write(folder, {"commands/a.md": "A\nTwo", "skills/pdf/refs/forms.md": "Changed"})
    await becomes(client.names, ["team__b"])
    assert (await client.request("skills/list"))["skills"] == await client.names("resources") == []
    for use in (
        client.get("team__a"),
        client.get("team__pdf"),
        client.read("skill://team/pdf/SKILL.md"),
    ):
        assert (await failure(use)).code == -32602
    assert "The lock file withholds 2 prompts;" in (await cli("list")).err
    assert "The lock file withholds 1 skill;" in (await cli("list", "skills")).err


async def test_the_readmes_first_example_works(cli):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    *steps, serve = re.search(r"```sh\n(mkdir .*?)\n```", readme, re.DOTALL)[1].splitlines()
    assert serve.startswith("prompt-gateway serve --folder prompts ")
    script = "\n".join(steps).replace("prompt-gateway", shlex.join(COMMAND))
    process = await asyncio.create_subprocess_exec(
        "sh", "-ec", script, cwd=cli.folder, env=cli.env, stdout=asyncio.subprocess.PIPE
    )
    assert (await process.communicate())[0].startswith(b"Review the login page, and")
    assert (cli.folder / ".agents/skills/review/SKILL.md").exists()
