"""A certificate authority for one test, with the revocation list that Wine insists on."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

HOST = "localhost"  # Wine matches no address against a certificate
_DAY = timedelta(days=1)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _key() -> rsa.RSAPrivateKey:
    """Not ECDSA: Wine 8 refuses such a signature if either half begins with a zero byte."""
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class Authority:
    def __init__(self) -> None:
        self._key, self._now = _key(), datetime.now(UTC)
        self._name = _name("mtpfarm's test authority")
        root = self._issue(self._name, self._key, x509.BasicConstraints(ca=True, path_length=0))
        self.pem, self.der = root.public_bytes(Encoding.PEM), root.public_bytes(Encoding.DER)

    @property
    def revocation_list(self) -> bytes:
        builder = x509.CertificateRevocationListBuilder(self._name)
        dated = builder.last_update(self._now - _DAY).next_update(self._now + _DAY)
        return dated.sign(self._key, hashes.SHA256()).public_bytes(Encoding.DER)

    def server_context(self, revocation_url: str) -> ssl.SSLContext:
        key = _key()
        address = [x509.UniformResourceIdentifier(revocation_url)]
        certificate = self._issue(
            _name(HOST),
            key,
            x509.SubjectAlternativeName([x509.DNSName(HOST)]),
            x509.CRLDistributionPoints([x509.DistributionPoint(address, None, None, None)]),
        )
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        with tempfile.TemporaryDirectory(prefix="mtpfarm-") as folder:
            private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            Path(folder, "pem").write_bytes(private + certificate.public_bytes(Encoding.PEM))
            context.load_cert_chain(Path(folder, "pem"))
        return context

    def _issue(
        self, name: x509.Name, key: rsa.RSAPrivateKey, *extensions: x509.ExtensionType
    ) -> x509.Certificate:
        builder = x509.CertificateBuilder(self._name, name, key.public_key())
        builder = builder.serial_number(x509.random_serial_number())
        builder = builder.not_valid_before(self._now - _DAY).not_valid_after(self._now + _DAY)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, hashes.SHA256())
