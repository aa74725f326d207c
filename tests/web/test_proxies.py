"""Proxies are chosen as curl chooses them. Every connection here ends on loopback."""

import asyncio
import shutil

import pytest

from gateway import web
from tests.web.fetching import fetch
from tests.web.test_tls import self_signed

HOST = "mcp.corp.invalid"


@pytest.mark.parametrize(
    ("variables", "host", "expected"),
    [
        ({"https_proxy": "http://A", "HTTPS_PROXY": "http://B"}, HOST, "A"),
        ({"https_proxy": "http://A", "HTTPS_PROXY": ""}, HOST, "A"),
        ({"https_proxy": "", "HTTPS_PROXY": "http://B"}, HOST, "B"),
        ({"HTTPS_PROXY": "A", "all_proxy": "B"}, HOST, "A"),
        ({"http_proxy": "A", "ALL_PROXY": "B"}, HOST, "B"),
        ({"http_proxy": "A"}, HOST, None),
        ({"all_proxy": "HTTP://ann:p%40ss@A/"}, HOST, "A"),
        ({"all_proxy": "A", "NO_PROXY": "*"}, HOST, None),
        ({"all_proxy": "A", "NO_PROXY": "*"}, "192.0.2.7", None),
        ({"all_proxy": "A", "no_proxy": "other", "NO_PROXY": "*"}, HOST, "A"),
        ({"all_proxy": "A", "no_proxy": "", "NO_PROXY": HOST}, HOST, None),
        ({"all_proxy": "A", "no_proxy": "a , CORP.invalid"}, HOST, None),
        ({"all_proxy": "A", "no_proxy": ".corp.invalid."}, "corp.invalid", None),
        ({"all_proxy": "A", "no_proxy": "orp.invalid,"}, HOST, "A"),
        ({"all_proxy": "A", "no_proxy": "*.corp.invalid"}, HOST, "A"),
        ({"all_proxy": "A", "no_proxy": f"{HOST}:443"}, HOST, "A"),
        ({"all_proxy": "A", "no_proxy": "x,192.0.2.0/24"}, "192.0.2.7", None),
        ({"all_proxy": "A", "no_proxy": "192.0.2.128/25,2.7"}, "192.0.2.7", "A"),
    ],
    ids=str,
)
async def test_the_choice_is_curls(variables, host, expected, listener, monkeypatch):
    reached = []

    async def place(name):
        async def note(reader, writer):
            reached.append(name)
            writer.close()

        return await listener(first=note)

    ports = {name: await place(name) for name in ("A", "B", None)}
    for name, value in variables.items():
        if name.lower() != "no_proxy":
            for proxy in "AB":
                value = value.replace(proxy, f"127.0.0.1:{ports[proxy]}")
        monkeypatch.setenv(name, value)
    proxy = web.proxy_for("https", host)
    assert (proxy and proxy.port) == (expected and ports[expected])

    if shutil.which("curl"):
        detour = ("--connect-to", f"::127.0.0.1:{ports[None]}")
        curl = await asyncio.create_subprocess_exec("curl", "-qs", *detour, f"https://{host}/")
        await curl.wait()
        assert reached == [expected]


def test_an_empty_variable_hides_no_other(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "")
    monkeypatch.setenv("http_proxy", "proxy.invalid")
    assert str(web.proxy_for("http", HOST)) == "http://proxy.invalid:1080"
    monkeypatch.setenv("http_proxy", "http://proxy.invalid:80")
    assert web.proxy_for("http", HOST).port == 80


@pytest.mark.parametrize(
    "value", ["ftp://proxy:21", "http://", "http://ann:hunter2#@proxy:1", "proxy:x", "a b", "[::1"]
)
def test_a_proxy_that_cannot_be_used_is_an_error(value, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", value)
    with pytest.raises(web.WebError, match="HTTPS_PROXY is not a proxy's URL") as refused:
        web.client_for(f"https://{HOST}")
    assert "hunter2" not in str(refused.value)


async def test_a_proxys_failure_is_told_from_the_servers(listener, unused_tcp_port, monkeypatch):
    asks_for_a_password = await listener(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n")
    for proxy, reason in (
        (f"127.0.0.1:{asks_for_a_password}", "the proxy answered HTTP 407"),
        (f"127.0.0.1:{unused_tcp_port}", "the proxy failed: connection refused"),
        (f"socks5h://127.0.0.1:{unused_tcp_port}", "the SOCKS proxy failed"),
    ):
        monkeypatch.setenv("https_proxy", proxy)
        with pytest.raises(web.WebError, match=reason) as failed:
            await fetch(f"https://{HOST}")
        assert not failed.value.sent


async def test_a_socks_proxy_looks_the_name_up(listener, monkeypatch):
    asked = []

    async def socks(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        asked.append((await reader.readexactly((await reader.readexactly(5))[4] + 2))[:-2])
        writer.write(b"\5\0\0\1" + bytes(6))

    monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{await listener(first=socks)}")
    assert await fetch(f"http://{HOST}") == b"ok"
    assert asked == [HOST.encode()]


async def test_a_proxy_may_speak_tls_itself(listener, tmp_path, monkeypatch):
    port = await listener(tls=self_signed(tmp_path / "proxy.pem"))
    monkeypatch.setenv("http_proxy", f"https://127.0.0.1:{port}")
    assert await fetch(f"http://{HOST}", tmp_path / "proxy.pem") == b"ok"
