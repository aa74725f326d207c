"""Front matter and placeholders, in each client's format."""

import pytest

from tests.support import ERAS, failure
from tests.support.library import entry, problems, skill

SENTENCE = {"arguments": 'the "login page" isn\'t $1'}
HINTED = "---\nargument-hint: [a] [b]\n---\n"
DECLARED = "---\narguments: [issue, branch]\n---\n"
TYPED = SENTENCE["arguments"]

CASES = [
    ("commands/x.md", "Fix $ARGUMENTS.", SENTENCE, f"Fix {TYPED}."),
    ("commands/x.md", "Fix $ARGUMENTS.", {}, "Fix ."),
    ("commands/x.md", "Fix it.\n", SENTENCE, f"Fix it.\n\n{TYPED}"),
    ("commands/x.md", "Fix it.\n", {}, "Fix it.\n"),
    ("commands/x.md", "awk '{print $1}' $ARGUMENTS", {"arguments": "a"}, "awk '{print $1}' a"),
    (
        "commands/x.md",
        r"\$ARGUMENTS is $ARGUMENTS[1]",
        {"arguments": "a b"},
        "$ARGUMENTS is b\n\na b",
    ),
    ("commands/x.md", "!`date` @/etc/hosts !{ls}", {}, "!`date` @/etc/hosts !{ls}"),
    ("commands/x.md", "---\nA rule above\n---\nand below", {}, "---\nA rule above\n---\nand below"),
    ("commands/x.md", "\n---\ndescription: d\n---\n\nText", {}, "Text"),
    ("commands/x.md", HINTED + "$0|$1", {"arguments": "a 'b c'"}, "a|b c"),
    ("commands/x.md", HINTED + "$0|$1", {"arguments": "a"}, "a|"),
    ("commands/x.md", HINTED + "$0|$1", {"arguments": "a b c"}, "a|b\n\na b c"),
    ("commands/x.md", HINTED + "$5.0M $1,000 $10 $5", {}, "$5.0M $1,000 $10 $5"),
    (
        "commands/x.md",
        DECLARED + "$issue $1 $issues",
        {"issue": "$1", "branch": "b"},
        "$1 b $issues",
    ),
    ("commands/x.md", DECLARED + "$issue", {"issue": "7", "branch": "b"}, "7\n\nbranch: b"),
    (".opencode/command/x.md", "$1 then $2", {"arguments": "a b"}, "a then b"),
    ("x.prompt.md", "${input:a:Hint} ${input:b|two} ${file}", {"a": "1"}, "1 two ${file}"),
    ("x.prompt.md", "````prompt\n---\nmode: agent\n---\nText\n````", {}, "Text\n"),
    ("commands/x.toml", 'prompt = "{{args}} $ARGUMENTS"', SENTENCE, f"{TYPED} $ARGUMENTS"),
    ("x/SKILL.md", skill("x", "$1 {{args}} ${input:a}"), {}, "$1 {{args}} ${input:a}\n"),
    ("x/SKILL.md", skill("x", "$1 $ARGUMENTS"), {"arguments": "a b"}, "$1 a b\n"),
    ("x/SKILL.md", skill("x", "$0", "argument-hint: file\n"), {"arguments": "a"}, "a\n"),
]


@pytest.mark.parametrize(("path", "text", "given", "expected"), CASES)
async def test_a_file_renders_the_same_however_it_was_saved(
    serve, folder, path, text, given, expected
):
    windows = "\ufeff" + text.replace("\n", "\r\n")
    servers = {"a": entry(folder / "a", {path: text}), "b": entry(folder / "b", {path: windows})}
    client = await (await serve(servers)).connect()
    assert await client.text("a__x", **given) == await client.text("b__x", **given) == expected


@pytest.mark.parametrize("era", ERAS)
async def test_declared_arguments_are_listed_checked_and_completed(library, era):
    declared = """---
description: Review
arguments:
  - {name: file, description: The file, required: true}
  - {name: tone, default: kind, choices: [kind, blunt, Brief]}
---
Review $file, and be $tone."""
    gateway, _ = await library({"commands/review.md": declared})
    client = await gateway.connect(era)
    (listed,) = (await client.list())["prompts"]
    required = {each["name"]: each["required"] for each in listed["arguments"]}
    assert required == {"file": True, "tone": False, "arguments": False}
    assert await client.text("review", file="a.py") == "Review a.py, and be kind."
    assert "'file'" in (await failure(client.get("review"))).message
    assert "'tones'" in (await failure(client.get("review", file="a", tones="b"))).message
    asked = {"ref": {"type": "ref/prompt", "name": "review"}}
    asked["argument"] = {"name": "tone", "value": "b"}
    completed = await client.request("completion/complete", asked)
    assert completed["completion"]["values"] == ["blunt", "Brief"]


async def test_front_matter_is_read_as_leniently_as_clients_read_it(library):
    gateway, client = await library(
        {
            "commands/a.md": "---\nargument-hint: [pr] [level]\ndescription: 'It''s'\n---\nA",
            "commands/b.md": "---\nargument-hint: [file]\ndescription: Fix: fast\n---\nB",
            "commands/c.md": "# The first line\n\nC",
        }
    )
    listed = (await client.list())["prompts"]
    assert [each["description"] for each in listed] == ["It's", "Fix: fast", "The first line"]
    assert [each["arguments"][0]["description"] for each in listed[:2]] == [
        "[pr] [level]",
        "[file]",
    ]
    assert list(await problems(gateway)) == ["warning commands/b.md:3"]


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("x.md", "---\ndescription: d\nText", 1, "no closing"),
        ("x.md", "---\ndescription: d\n---\n", 3, "no text"),
        ("x.md", "Fine\nCafé".encode("latin-1"), 2, "not UTF-8"),
        ("x.md", "Text".encode("utf-16"), 1, "not UTF-8"),
        ("x.md", "---\na: b\narguments: [a\n---\nText", 3, "not valid YAML"),
        ("x.md", "---\narguments: [{name: a, requird: true}]\n---\nText", 2, "`requird`"),
        ("x.md", "---\narguments: " + "[" * 40 + "\n---\nText", 2, "nested deeper"),
        ("x.md", "---\na: " + "b" * 70_000 + "\n---\nText", 2, "longer than"),
        ("x.md", "---\narguments:\xa0[a]\n---\nText", 2, "no-break space"),
        ("x.md", "x" * (2**20 + 1), None, "larger than 1 MiB"),
        ("x.md", "version https://git-lfs.github.com/spec/v1\n", None, "Git LFS"),
        ("x.toml", 'description = "d"\nprompt = Text', 2, "not valid TOML"),
        ("x.toml", 'description = "d"', 1, "prompt ="),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
async def test_a_bad_file_costs_only_itself(library, name, content, line, cause):
    gateway, client = await library({"commands/good.md": "Good", f"commands/{name}": content})
    assert await client.names() == ["good"]
    assert cause in (await problems(gateway))[f"error commands/{name}:{line}"]


async def test_a_prompt_cannot_multiply_its_argument_without_limit(library):
    _, client = await library({"commands/x.md": "$ARGUMENTS " * 10_000})
    assert "longer than" in (await failure(client.get("x", arguments="y" * 100_000))).message
