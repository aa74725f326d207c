import re

import pytest

from gateway.config.model import Listen
from gateway.console.snippets import snippets
from tests.clients.manual import cell, section

URL = f"http://{Listen().host}:{Listen().port}/mcp"


@pytest.mark.parametrize("snippet", snippets(URL), ids=lambda snippet: snippet.client)
def test_page_has_the_consoles_snippet(snippet):
    text = section(snippet.client)
    assert f"```{snippet.language}\n{snippet.text}\n```" in text
    for name, value in re.findall(r"(\w+)=(\w+)", snippet.note):
        assert f'"{name}": "{value}"' in text
    assert snippet.language == "sh" or f"`{snippet.where}`" in text


@pytest.mark.parametrize("snippet", snippets(URL, auth=True), ids=lambda snippet: snippet.client)
def test_page_sends_the_key_as_the_console_does(snippet):
    addition = cell("With a key", snippet.client)
    assert "".join(addition.split()) in "".join(snippet.text.split())
