"""Whatever one file of a library holds, it costs only itself."""

import tempfile
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

from gateway.export import writers
from gateway.export.clients import CLIENTS
from gateway.export.item import Item
from gateway.library.contents import Contents
from gateway.library.files.reader import Reader
from tests.properties.strategies import QUICK, made_of
from tests.support.library import write

KEYS = ("name", "description", "arguments", "argument-hint", "license", "prompt")
PIECES = (
    *(
        "---\n",
        "\n",
        "\r",
        " ",
        ": ",
        "- ",
        "[",
        "]",
        "{",
        "}",
        ",",
        '"',
        "'",
        "|",
        "&a",
        "*a",
        "!",
    ),
    *("a", "name: a", "default: ", "0x", "1", "f" * 5000, "9" * 5000, "e999", ".nan", "\\ud800"),
    *("$ARGUMENTS", "$a", "$1", "[99]", "${input:", "{{args}}", "\\", "`", "@", "\x1b", "\ufeff"),
)
texts = made_of(*PIECES, max_size=8)


@QUICK
@given(st.dictionaries(st.sampled_from(KEYS), texts, max_size=3), texts)
@example({"license": "0x" + "f" * 5000}, "Text")
def test_any_file_is_served_or_reported(fields, body):
    fields = {"name": "x", "description": "d"} | fields
    markdown = "".join(["---\n", *(f"{k}: {v}\n" for k, v in fields.items()), "---\n", body])
    files = dict.fromkeys(("x/SKILL.md", "commands/y.md", "z.prompt.md"), markdown)
    files["commands/t.toml"] = "".join(f'{key} = "{value}"\n' for key, value in fields.items())
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), files | {"commands/good.md": "Good"})
        contents = Contents(*Reader(("", "team")).read(folder))
    served = {prompt.path for prompt in contents.prompts.values()}
    assert "commands/good.md" in served
    assert served | {problem.path for problem in contents.problems} >= files.keys()
    for name, prompt in contents.prompts.items():
        document = prompt.document
        assert "typed" in document.template.render({"arguments": "typed"})
        item = Item(name, document.description, document.template, fields=document.fields)
        for client in CLIENTS.values():
            assert writers.write([item], client, print)
