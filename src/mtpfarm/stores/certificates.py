"""Whom a download trusts: the system's own store, which is where a company adds its proxy."""

import os
import ssl
from pathlib import Path

from mtpfarm import machine
from mtpfarm.errors import UsageError

_BUNDLES = (
    "etc/ssl/certs/ca-certificates.crt",
    "etc/pki/tls/certs/ca-bundle.crt",
    "etc/ssl/ca-bundle.pem",
    "etc/ssl/cert.pem",
)


def bundle() -> str | None:
    """The OpenSSL inside a client knows no place of this machine."""
    if named := os.environ.get("SSL_CERT_FILE"):
        return named
    return next(map(str, filter(Path.is_file, map(machine.ROOT.joinpath, _BUNDLES))), None)


def context() -> ssl.SSLContext:
    import truststore  # slow to import

    trusting = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if path := bundle():
        try:
            trusting.load_verify_locations(path)
        except OSError as error:
            raise UsageError(f"Cannot read the certificates in {path}: {error}") from error
    return trusting
