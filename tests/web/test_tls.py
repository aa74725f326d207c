"""Certificates are judged as Python's `ssl` judges them."""

import asyncio
import datetime
import ipaddress
import ssl
import sys

import pytest
import truststore
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from gateway import web
from gateway.web.trust import tls_context
from tests.web.fetching import fetch

KEYS = {
    "P-256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "P-521": lambda: ec.generate_private_key(ec.SECP521R1()),
    "Ed25519": ed25519.Ed25519PrivateKey.generate,
    "RSA-2048": lambda: rsa.generate_private_key(65537, 2048),
    "RSA-1024": lambda: rsa.generate_private_key(65537, 1024),
}


def self_signed(file, kind="P-256", address="127.0.0.1", days=1):
    """Writes a certificate, and gives the context of a server that shows it."""
    key, now, pem = KEYS[kind](), datetime.datetime.now(datetime.UTC), serialization.Encoding.PEM
    name = x509.Name.from_rfc4514_string(f"CN={file.stem}")
    life = now - datetime.timedelta(2), now + datetime.timedelta(days)
    known_as = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *life)
    digest = None if kind.startswith("Ed") else hashes.SHA256()
    file.write_bytes(builder.add_extension(known_as, False).sign(key, digest).public_bytes(pem))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    file.with_suffix(".key").write_bytes(key.private_bytes(pem, *plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.load_cert_chain(file, file.with_suffix(".key"))
    return context


@pytest.mark.parametrize(
    "certificate",
    [*({"kind": kind} for kind in KEYS), {"days": -1}, {"address": "127.0.0.2"}],
    ids=str,
)
async def test_the_verdict_and_its_cause_are_those_of_ssl(certificate, listener, tmp_path):
    file = tmp_path / "server.pem"
    port = await listener(tls=self_signed(file, **certificate))
    try:
        python = ssl.create_default_context(cafile=file)
        (await asyncio.open_connection("127.0.0.1", port, ssl=python))[1].close()
    except ssl.SSLCertVerificationError as expected:
        with pytest.raises(web.WebError) as refused:
            await fetch(f"https://127.0.0.1:{port}", file)
        assert expected.verify_message in refused.value.reason
        assert not refused.value.sent
    else:
        assert await fetch(f"https://127.0.0.1:{port}", file) == b"ok"


async def test_every_certificate_of_a_ca_file_counts(listener, tmp_path):
    files = [tmp_path / f"{name}.pem" for name in ("first", "second")]
    ports = [await listener(tls=self_signed(file)) for file in files]
    (both := tmp_path / "both.pem").write_text("".join(file.read_text() for file in files))
    assert [await fetch(f"https://127.0.0.1:{port}", both) for port in ports] == [b"ok"] * 2


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
async def test_openssls_variable_holds_everywhere(platform, listener, tmp_path, monkeypatch):
    port = await listener(tls=self_signed(tmp_path / "company.pem"))
    with monkeypatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
        patch.setattr("gateway.web.trust.sys", type("sys", (), {"platform": platform}))
        assert await fetch(f"https://127.0.0.1:{port}") == b"ok"
    with pytest.raises(web.WebError, match="certificate is refused"):
        await fetch(f"https://127.0.0.1:{port}")


@pytest.mark.parametrize("platform", ["darwin", "win32"])
async def test_macos_and_windows_ask_the_system(platform, listener, tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("gateway.web.trust.sys", type("sys", (), {"platform": platform}))
    file = tmp_path / "server.pem"
    port = await listener(tls=self_signed(file))
    assert type(tls_context(file)) is truststore.SSLContext
    assert await fetch(f"https://127.0.0.1:{port}", file) == b"ok"


@pytest.mark.skipif(sys.platform == "win32", reason="the wording is OpenSSL's and the system's")
async def test_other_failures_of_tls_are_named(listener, tmp_path):
    async def speak_http(reader, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    url = f"https://127.0.0.1:{await listener(first=speak_http)}"
    with pytest.raises(web.WebError, match="TLS failed: "):
        await fetch(url)
    with pytest.raises(web.WebError, match="ca_file cannot be read: No such file"):
        await fetch(url, tmp_path / "gone.pem")
