"""The way to an HTTP upstream: TLS, proxies, redirects and streaming."""

import asyncio
import contextlib
import datetime
import ipaddress
import json
import ssl
import zlib

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.resilience.scene import EAGER, forever, quick_failure
from tests.support import ERAS, HANDSHAKE, until

HOST = "upstream.invalid"
"""Only the proxy below knows where this is."""


def certify(folder, name="127.0.0.1", days=1):
    """The file of a new authority, and a server's context with a certificate from it."""
    now, pem = datetime.datetime.now(datetime.UTC), serialization.Encoding.PEM
    authority, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def certificate(subject, key, *extensions):
        names = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("Authority", subject))
        start, end = now - datetime.timedelta(2), now + datetime.timedelta(days)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(*names, key.public_key(), serial, start, end)
        # From Python 3.13, `ssl` asks for these identifiers, and for an authority's key usage.
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuers = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
        for each in (own, issuers, *extensions):
            builder = builder.add_extension(each, isinstance(each, x509.BasicConstraints))
        return builder.sign(authority, hashes.SHA256()).public_bytes(pem)

    known_as = x509.DNSName(name) if name == HOST else x509.IPAddress(ipaddress.ip_address(name))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ca_file, chain = folder / "ca.pem", folder / "server.pem"
    signs = x509.BasicConstraints(True, None), x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    ca_file.write_bytes(certificate("Authority", authority, *signs))
    leaf = certificate("Server", key, x509.SubjectAlternativeName([known_as]))
    chain.write_bytes(leaf + key.private_bytes(pem, *plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain)
    return str(ca_file), context


@pytest.fixture
def relay(tcp_server):
    """Starts a listener that passes bytes to one fake: a TLS front, or a proxy for `HOST`."""

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while chunk := await reader.read(65536):
                writer.write(chunk)

    async def start(port, tls=None, heads=None):
        async def serve(reader, writer):
            back_reader, back_writer = await asyncio.open_connection("127.0.0.1", port)
            with contextlib.closing(writer), contextlib.closing(back_writer):
                if heads is not None:
                    heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
                    if head.startswith("CONNECT"):
                        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                    else:
                        back_writer.write(head.encode())
                await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))

        return await tcp_server(serve, tls)

    return start


@pytest.mark.parametrize(
    ("certificate", "trusted"),
    [({}, False), ({"days": -1}, True), ({"name": HOST}, True)],
    ids=["unknown", "expired", "another name"],
)
async def test_a_bad_certificate_is_named_and_nothing_is_sent(
    certificate, trusted, relay, steady, serve, tmp_path
):
    ca_file, context = certify(tmp_path, **certificate)
    entry = {"url": f"https://127.0.0.1:{await relay(steady.port, context)}/mcp"}
    gateway = await serve({"docs": entry | ({"ca_file": ca_file} if trusted else {})})
    await quick_failure((await gateway.connect()).get("docs__echo"), "certificate")
    assert steady.http_requests == []


async def test_a_ca_file_is_trusted_for_its_own_upstream_alone(relay, steady, serve, tmp_path):
    ca_file, context = certify(tmp_path)
    entry = {"url": f"https://127.0.0.1:{await relay(steady.port, context)}/mcp"}
    gateway = await serve({"docs": entry | {"ca_file": ca_file}, "other": entry})
    assert await (await gateway.connect()).text("docs__echo") == "steady"
    assert (await gateway.status("other"))["state"] == "down"


@pytest.mark.parametrize("content", ["not a certificate", "another authority"])
async def test_a_wrong_ca_file_takes_effect_once_it_is_mended(
    content, relay, steady, serve, tmp_path
):
    (tmp_path / "other").mkdir()
    ca_file, context = certify(tmp_path)
    file, right = tmp_path / "ca.pem", (tmp_path / "ca.pem").read_text()
    certify(tmp_path / "other")
    file.write_text(content if "not" in content else (tmp_path / "other/ca.pem").read_text())
    url = f"https://127.0.0.1:{await relay(steady.port, context)}/mcp"
    servers = {"docs": {"url": url, "ca_file": ca_file}}
    gateway = await serve(servers, timeouts=EAGER)
    assert "certificate" in (await gateway.status("docs"))["last_error"]
    file.write_text(right)
    await gateway.apply(servers, timeouts=EAGER)
    await asyncio.wait_for(gateway.reaches("docs", state="up"), 3)


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("HTTP_PROXY", "http"), ("https_proxy", "https"), ("ALL_PROXY", "https")],
)
async def test_a_proxy_is_used_but_not_for_loopback(
    variable, scheme, relay, upstream, steady, serve, tmp_path, monkeypatch
):
    docs, heads = await upstream(HANDSHAKE), []
    docs.prompt("review")
    ca_file, context = certify(tmp_path, HOST)
    port = await relay(docs.port, context) if scheme == "https" else docs.port
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv(variable, f"http://ann:pw@127.0.0.1:{await relay(port, heads=heads)}")
    entry = {"url": f"{scheme}://{HOST}/mcp", "ca_file": ca_file}
    client = await (await serve({"docs": entry, "steady": steady})).connect()
    assert await client.text("docs__review") == "review"
    assert await client.text("steady__echo") == "steady"
    assert heads and all(HOST in head and "Basic YW5uOnB3" in head for head in heads)


def redirecting(status, location):
    async def intercept(request, message):
        moved = request.path != "/mcp/"
        return web.Response(status=status, headers={"Location": location}) if moved else None

    return intercept


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("status", [307, 308])
async def test_a_redirect_within_the_origin_is_followed(era, status, upstream, serve):
    docs = await upstream(era, intercept=redirecting(status, "/mcp/"))
    docs.tool("work")
    client = await (await serve({"docs": docs.entry(headers={"X-Key": "open"})})).connect()
    assert await client.tool_text("docs__work") == "work"
    assert [call.headers["X-Key"] for call in docs.calls("tools/call")] == ["open"]
    await docs.watched()


@pytest.mark.parametrize(
    ("status", "location", "cause"),
    [(307, "other", "another origin"), (307, "/mcp", "loop"), (302, "/mcp/", "HTTP 302")],
)
async def test_other_redirects_are_named_and_take_no_credential_away(
    status, location, cause, upstream, steady, serve
):
    docs = await upstream(intercept=redirecting(status, location.replace("other", steady.url)))
    client = await (await serve({"docs": docs.entry(headers={"X-Key": "open"})})).connect()
    await quick_failure(client.get("docs__echo"), "'docs'", cause)
    assert steady.http_requests == []


@pytest.mark.parametrize("compressed", [False, True])
async def test_each_event_is_passed_on_as_it_comes(compressed, upstream, serve):
    steps = asyncio.Queue()

    async def stream(request, message):
        if message.get("method") != "tools/call":
            return
        deflater, headers = zlib.compressobj(wbits=31), {"Content-Type": "text/event-stream"}
        headers |= {"Content-Encoding": "gzip"} if compressed else {}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        start = b'data: {"jsonrpc":"2.0","method":"notifications/progress","params":'
        while True:
            event = start + b'{"progressToken":%d,"progress":%d}}\n\n' % (
                message["id"],
                await steps.get(),
            )
            if compressed:
                event = deflater.compress(event) + deflater.flush(zlib.Z_SYNC_FLUSH)
            await response.write(event)

    docs = await upstream(intercept=stream)
    client = await (await serve({"docs": docs})).connect()
    client.start(client.request("tools/call", {"name": "docs__a", "_meta": {"progressToken": 1}}))
    for step in range(3):
        steps.put_nowait(step)
        assert (await client.hears("progress"))["progress"] == step


@pytest.mark.parametrize("stage", ["head", "body"])
async def test_a_call_that_times_out_closes_its_connection(stage, upstream, serve):
    async def stall(request, message):
        if message.get("method") == "tools/call":
            stalled.append(request.transport)
            if stage == "body":
                request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")
            await forever()

    docs, stalled = await upstream(intercept=stall), []
    client = await (await serve({"docs": docs.entry(call_timeout=0.3)})).connect()
    await quick_failure(client.call("docs__work"), "call_timeout")
    await until(stalled[0].is_closing)


@pytest.mark.parametrize("ends_late", [False, True])
async def test_a_connection_is_used_again_after_an_event_stream(ends_late, upstream, serve):
    docs = await upstream()
    docs.prompt("review")
    client = await (await serve({"docs": docs})).connect()
    await client.list()
    peers, next_request = set(), [asyncio.Event()]

    async def stream(request, message):
        peers.add(request.transport.get_extra_info("peername"))
        next_request[0].set()
        next_request[0] = later = asyncio.Event()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": {"messages": []}}
        event = f"data: {json.dumps(answer)}\n\n".encode()
        if ends_late:
            await response.write(event)
            await later.wait()
        await response.write_eof(b"" if ends_late else event)
        return response

    docs.intercept = stream
    for _ in range(30):
        await client.get("docs__review")
    assert len(peers) < 15
