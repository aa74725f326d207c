"""An error means to the replica that asked what it meant to the one that met it."""

import pytest

from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.replicas import relay


@pytest.mark.parametrize(
    "error",
    [
        Fault("docs", Cause.DENIED, "answered HTTP 401", http_status=401),
        UndeclaredError("prompts/get"),
        McpError(-32000, "Broken", source="upstream"),
    ],
)
def test_an_error_crosses_between_replicas_whole(error):
    with pytest.raises(McpError) as caught:
        relay.unpack_reply(relay.pack_reply(error))
    assert (type(caught.value), vars(caught.value)) == (type(error), vars(error))
