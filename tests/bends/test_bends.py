"""Each bent server is usable in full, on one session, and what clients get of it is valid."""

import re

import pytest
from pydantic import AnyUrl

from tests.bends import BENDS
from tests.support import HANDSHAKE, failure
from tests.support.referee import Referee


@pytest.mark.parametrize("name", BENDS)
async def test_a_bent_server_is_served(name, serve, endings):
    fake = await BENDS[name].start(Referee())
    endings.upstreams.push_async_callback(fake.stop)
    gateway = await serve({"odd": fake}, timeouts={"probe_silence": 0.2})
    client = await gateway.connect(HANDSHAKE)
    own = {kind: [each.get("name") for each in listed] for kind, listed in fake.entries.items()}

    assert await client.names("prompts") == [f"odd__{name}" for name in own["prompts"]]
    for prompt in own["prompts"]:
        expected = "Hello Ada" if prompt == "greet" else prompt
        assert await client.text(f"odd__{prompt}", name="Ada") == expected
    if own["prompts"]:
        reference = {"type": "ref/prompt", "name": "odd__greet"}
        params = {"ref": reference, "argument": {"name": "name", "value": "py"}}
        values = ["python"] if "completions" in fake.capabilities else []
        assert (await client.request("completion/complete", params))["completion"] == {
            "values": values
        }

    for tool, listed in zip(own["tools"], await client.names("tools"), strict=True):
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,55}", listed)
        if tool == "fail":
            error = await failure(client.call(listed))
            assert (error.code, error.message, error.data) == (-31000, "Out of paper", {"tray": 2})
        else:
            params = {"name": listed, "_meta": {"progressToken": "mine"}}
            assert (await client.request("tools/call", params))["content"][0]["text"] == tool
    steps = [] if fake.stateless else [1, 2]
    assert [report["progress"] for report in client.heard("progress")] == steps

    for entry, uri in zip(fake.entries["resources"], await client.names("resources"), strict=True):
        # The Python 1.x client parses each URI, and sends it back in its normal form.
        asked = str(AnyUrl(uri))
        assert (await client.read(asked))["contents"][0]["uri"] == asked
        own_uri = entry["uri"] if asked == uri else str(AnyUrl(entry["uri"]))
        assert fake.calls("resources/read")[-1].params["uri"] == own_uri

    assert (await gateway.status("odd"))["state"] == "up"
    assert len({call.session for call in fake.calls("tools/call")}) == 1 or fake.stateless
