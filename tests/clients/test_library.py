"""One prompt file reaches the model in every client, and an exported file runs nothing."""

import shlex
import shutil

import pytest

from tests.clients.applications import (
    APPLICATIONS,
    CLAUDE_CODE,
    CODEX,
    COPILOT_CLI,
    GEMINI_CLI,
    OPENCODE,
    only,
)
from tests.support.library import entry, skill
from tests.support.running import COMMAND

pytestmark = pytest.mark.clients

SENTENCE = "the login page and its tests"
EXPORTED_AS = {
    "Claude Code": "claude-code",
    "Codex": "codex",
    "Copilot CLI": "copilot",
    "Gemini CLI": "gemini",
    "opencode": "opencode",
}
FILES = {
    "commands/review.md": "---\ndescription: Review\n---\nLook hard at $ARGUMENTS, for $5 an hour.",
    "commands/active.md": (
        "---\nallowed-tools: Bash\n---\n"
        "Inert: !`touch ran` !{touch ran} @private.txt @{private.txt} $ARGUMENTS\n"
        "```!\ntouch ran\n```\n"
    ),
    "skills/pdf/SKILL.md": skill("pdf", "Fill the form."),
}


@pytest.fixture
def exported(application, person, spawn, tmp_path):
    async def export(*options, to="."):
        gateway = await spawn({"team": entry(tmp_path / "team", FILES)}, prompts_as_tools=True)
        await person.add(gateway.url + "/mcp")
        source = options or ("--url", gateway.url)
        command = [*COMMAND, "export", "--client", EXPORTED_AS[application.name], "--to", to]
        code, output = await person.shell(shlex.join([*command, *source]))
        assert code == 0, output

    return export


async def invoke(application, person, name, text):
    """Runs an exported prompt as a user of this client would."""
    if application is OPENCODE:
        first, *more = text.split()
        return await person.run(first, options=shlex.join([*more, "--command", name]))
    # Copilot CLI leaves it to the model to load the skill that a person names.
    calls = [("skill", {"skill": name})] if application is COPILOT_CLI else []
    return await person.run(f"{'$' if application is CODEX else '/'}{name} {text}", calls)


@pytest.mark.parametrize(
    ("application", "to"),
    [*((each, ".") for each in APPLICATIONS), (COPILOT_CLI, "~"), (OPENCODE, "~")],
    ids=str,
)
async def test_an_exported_file_takes_a_sentence(application, person, exported, to):
    await exported(to=to)
    run = await invoke(application, person, "team-review", SENTENCE)
    if application in (CODEX, COPILOT_CLI):
        assert "Look hard at <arguments>, for $5 an hour." in run.said
        assert SENTENCE in run.said
    else:
        assert f"Look hard at {SENTENCE}, for $5 an hour." in run.said.replace("$ 5", "$5")
    assert "team-pdf" in str(run.turns[0].body)


@pytest.mark.parametrize(
    ("application", "variable"),
    [
        (CLAUDE_CODE, "CLAUDE_CONFIG_DIR"),
        (COPILOT_CLI, "COPILOT_HOME"),
        (GEMINI_CLI, "GEMINI_CLI_HOME"),
    ],
    ids=str,
)
async def test_an_export_reaches_a_client_whose_folder_is_moved(
    application, person, exported, variable
):
    person.env[variable] = str(shutil.copytree(person.home, person.folder / "moved"))
    await exported(to="~")
    run = await invoke(application, person, "team-review", SENTENCE)
    assert "Look hard at " in run.said


@only(CLAUDE_CODE, GEMINI_CLI, OPENCODE)
@pytest.mark.parametrize("trusted", [False, True])
async def test_only_a_trusted_file_runs_a_command(application, person, exported, tmp_path, trusted):
    (person.project() / "private.txt").write_text("Nobody may read this")
    # opencode looks for an included file at the top of the git repository.
    await person.shell("git init --quiet")
    await exported("--folder", str(tmp_path / "team"), *["--trust"] * trusted)
    run = await invoke(application, person, "active", "go")
    assert "Inert:" in run.said
    assert (person.project() / "ran").exists() is trusted
    assert ("Nobody may read this" in str(run.turns[0].body)) is trusted


@only(CLAUDE_CODE, GEMINI_CLI, OPENCODE)
async def test_a_prompt_takes_a_sentence_over_mcp(application, person, spawn, tmp_path):
    gateway = await spawn({"team": entry(tmp_path / "team", FILES)})
    await person.add(gateway.url + "/mcp")
    if application is OPENCODE:
        run = await person.run(SENTENCE, options="--command gw:team__review")
    elif application is GEMINI_CLI:
        run = await person.run(f'/team__review --arguments="{SENTENCE}"')
    else:
        run = await person.run(f'/mcp__gw__team__review "{SENTENCE}"')
    assert f"Look hard at {SENTENCE}, for " in run.said


@only(CODEX, COPILOT_CLI)
async def test_the_model_gets_a_file_through_a_tool(person, spawn, tmp_path):
    gateway = await spawn({"team": entry(tmp_path / "team", FILES)}, prompts_as_tools=True)
    await person.add(gateway.url + "/mcp")
    asked = {"name": "team__review", "arguments": {"arguments": SENTENCE}}
    (result,) = (await person.run(calls=[("get_prompt", asked)])).results
    assert f"Look hard at {SENTENCE}" in result
