"""What docs/clients.md tells a user to write, read from the page itself."""

import json
import re
from pathlib import Path
from typing import NamedTuple

PAGE = (Path(__file__).parents[2] / "docs" / "clients.md").read_text(encoding="utf-8")
URL = "http://127.0.0.1:8808/mcp"


class Snippet(NamedTuple):
    """One code block of the page."""

    language: str
    text: str
    file: str | None
    """The file that the sentence before it names, as in "In `~/.codex/config.toml`:"."""


def section(heading):
    return re.split(r"\n##+ ", re.split(rf"\n##+ {re.escape(heading)}\n", PAGE)[1])[0]


def snippets(heading):
    blocks = re.findall(r"(?:`(\S+)`:\n\n)?^```(\w+)\n(.*?)\n```", section(heading), re.S | re.M)
    return [Snippet(language, text, file or None) for file, language, text in blocks]


def cell(heading, client, column=1):
    """The first code span in a column of the client's row, in the table under a heading."""
    rows = (line.strip("| ").split(" | ") for line in section(heading).splitlines())
    (row,) = (each for each in rows if len(each) > 1 and client in each[0].split(", "))
    return re.search(r"`(.+?)`", row[column])[1]


def setup(client, url, key=False):
    """The snippets that add the gateway at `url` to a client, with or without a key."""
    snippet, *others = snippets(client)
    text = snippet.text.replace(URL, url)
    if key and "GATEWAY_KEY" not in text:
        addition = cell("With a key", client)
        if snippet.language == "json":
            document = json.loads(text)
            (servers,) = (each for each in document.values() if "gw" in each)
            servers["gw"] |= json.loads(f"{{{addition}}}")
            text = json.dumps(document)
        else:
            text += {"sh": " ", "toml": "\n"}[snippet.language] + addition
    return [snippet._replace(text=text), *others]
