import asyncio
import contextlib

import pytest


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
async def listener():
    """Starts a server on loopback that gives every request the same bytes, and gives its port."""
    servers, tasks = [], set()

    async def start(answer=b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", tls=None, first=None):
        async def serve(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
                if first:
                    await first(reader, writer)
                await reader.readuntil(b"\r\n\r\n")
                writer.write(answer)

        def accept(*streams):
            tasks.add(asyncio.create_task(serve(*streams)))

        servers.append(await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls))
        return servers[-1].sockets[0].getsockname()[1]

    yield start
    for server in servers:
        server.close()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
