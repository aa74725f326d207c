"""Whose certificates are trusted: the platform's store, and an upstream's `ca_file` besides."""

import os
import ssl
import sys
from functools import lru_cache
from pathlib import Path

from gateway.web.base import WebError

_OPENSSL_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """A context for clients. It is made anew when `ca_file` has changed."""
    variables = tuple(os.environ.get(name) for name in _OPENSSL_VARIABLES)
    try:
        return _context(sys.platform, variables, ca_file, ca_file and ca_file.stat().st_mtime_ns)
    except ssl.SSLError:
        raise WebError("its ca_file holds no PEM certificate", sent=False) from None
    except OSError as error:
        raise WebError(f"its ca_file cannot be read: {error.strerror}", sent=False) from None


@lru_cache(maxsize=64)
def _context(
    platform: str, variables: tuple[str | None, ...], ca_file: Path | None, _changed: int | None
) -> ssl.SSLContext:
    context: ssl.SSLContext
    # Elsewhere OpenSSL's own folder is the platform's store, and truststore would read it again
    # for each connection. Whoever sets OpenSSL's variables means those roots.
    if platform in ("darwin", "win32") and not any(variables):
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = ssl.create_default_context()
    if ca_file is not None:
        context.load_verify_locations(ca_file)
    context.set_alpn_protocols(["http/1.1"])
    return context
