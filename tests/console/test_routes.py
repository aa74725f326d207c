import json
import re
from pathlib import Path
from urllib.parse import urljoin

import aiohttp
import pytest

from gateway import console as package
from gateway.console.files import page
from tests.support import RpcError, failure

KEYS = {
    "ops": {"key": "admin-key-0123456789abcdef", "admin": True},
    "ci": {"key": "plain-key-0123456789abcdef"},
}


def test_all_that_the_page_refers_to_is_served_by_a_relative_path():
    html = page("/").text
    waiting = {f"/{path}" for path in re.findall(r'(?:src|href)="(?!#|status")([^"]+)"', html)}
    served = set()
    while waiting:
        path = waiting.pop()
        served.add(path)
        imports = re.findall(r'^import (?:.* from )?"([^"]+)"', page(path).text, re.M)
        waiting |= {urljoin(path, name) for name in imports} - served
    static = Path(package.__file__).with_name("static")
    files = {file.relative_to(static).as_posix() for file in static.rglob("*.*")}
    assert served == {f"/console/{name}" for name in files - {"index.html"}}


@pytest.mark.parametrize(
    "path", ["/console/", "/console/data", "/console/files.py", "/console/../routes.py", "/mcp"]
)
def test_nothing_else_is_a_page(path):
    assert page(path) is None


async def test_half_a_surrogate_pair_in_the_status_is_no_failure(serve):
    gateway = await serve({})
    gateway.app.reload_error = "\ud83d"
    data = json.loads((await gateway.get("/console/data"))[1])
    assert (await gateway.status())["config"] == data["status"]["config"]
    assert data["status"]["config"]["reload_error"] == "\ud83d"


async def test_the_page_is_open_and_locked_down_and_its_data_is_for_admins(upstream, serve):
    gateway = await serve({"docs": await upstream()}, auth={"keys": KEYS})
    async with aiohttp.request("GET", gateway.url) as got:
        assert (got.status, got.content_type) == (200, "text/html")
        policy = got.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy

    async def status_for(name):
        headers = {"Authorization": f"Bearer {KEYS[name]['key']}"} if name else {}
        return (await gateway.get("/console/data", headers))[0]

    assert [await status_for(name) for name in (None, "ci", "ops")] == [401, 403, 200]


async def test_the_data_counts_each_upstreams_requests_and_failures(upstream, serve):
    docs = await upstream()
    docs.prompt("plain", required=["code"])
    docs.prompt("breaks", RpcError(-32603, "no"))
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await failure(client.get("docs__plain"))
    await failure(client.get("docs__breaks"))

    data = json.loads((await gateway.get("/console/data"))[1])
    assert data["totals"]["errors"] == 1
    assert data["revisions"] == {"2026-07-28": 2}
    assert len(data["latency"]["docs"]) == len(data["bounds"]) + 1
    fetched = await gateway.metric("mcp_client_operation_duration_seconds_count", upstream="docs")
    assert sum(data["latency"]["docs"]) == fetched > 0
