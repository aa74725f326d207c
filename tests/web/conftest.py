import contextlib

import pytest


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def listener(tcp_server):
    """Starts a server on loopback that gives every request the same bytes, and gives its port."""

    async def start(answer=b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", tls=None, first=None):
        async def serve(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
                if first:
                    await first(reader, writer)
                await reader.readuntil(b"\r\n\r\n")
                writer.write(answer)

        return await tcp_server(serve, tls)

    return start
