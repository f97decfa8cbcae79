"""Keys and signatures, in the formats of the minisign program."""

import codecs
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import minisign

from mtpfarm.errors import UntrustedError, UsageError

SECRET_FILE, PUBLIC_FILE = "release.key", "release.pub"
_MAX_BYTES = 4096

PublicKey = minisign.PublicKey
SecretKey = minisign.SecretKey


def generate(folder: Path, password: Callable[[], str]) -> tuple[Path, Path]:
    """An empty password leaves the secret key unencrypted."""
    secret, public = folder / SECRET_FILE, folder / PUBLIC_FILE
    for path in (secret, public):
        if os.path.lexists(path):
            raise UsageError(f"{path} exists, and a key is never overwritten. Give another --out.")
    pair = minisign.KeyPair.generate()
    if chosen := password():
        pair.secret_key.encrypt(chosen)
    folder.mkdir(parents=True, exist_ok=True)
    for path, key, mode in ((secret, pair.secret_key, 0o600), (public, pair.public_key, 0o644)):
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(bytes(key).rstrip() + b"\n")
    return secret, public


def read_key_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_BYTES)
    except OSError as error:
        # Its name stays out of the message: it may be a key, pasted in place of a file's name.
        raise UsageError(f"Cannot read the key's file: {error.strerror}.") from None


def _key_line(content: bytes) -> bytes:
    """With or without the comment before it."""
    return (content.removeprefix(codecs.BOM_UTF8).split() or [b""])[-1]


def secret_key(content: bytes, password: Callable[[], str]) -> SecretKey:
    try:
        key = SecretKey.from_base64(_key_line(content))
    except ValueError:
        raise UsageError(
            f"The signing key is no secret key of minisign, as {SECRET_FILE} is."
        ) from None
    if key.is_encrypted():
        try:
            key.decrypt(password())
        except minisign.Error:
            raise UsageError("The password of the signing key is wrong.") from None
    return key


def public_key(path: Path) -> PublicKey:
    return parse_public_key(read_key_file(path), str(path))


def parse_public_key(content: bytes, origin: str) -> PublicKey:
    try:
        return PublicKey.from_base64(_key_line(content))
    except ValueError:
        raise UsageError(f"{origin} is no public key of minisign, as {PUBLIC_FILE} is.") from None


def spelt(key: PublicKey) -> str:
    return key.to_base64().decode()


def sign(key: SecretKey, content: bytes, comment: str) -> bytes:
    """The same inputs give the same signature, so that a publish can resume."""
    return bytes(key.sign(content, prehash=True, trusted_comment=comment)).rstrip() + b"\n"


def require_signed(content: bytes, signature: bytes, keys: Sequence[PublicKey], what: str) -> None:
    for key in keys:
        try:
            key.verify(content, minisign.Signature.from_bytes(signature))
        except ValueError:
            continue
        return
    raise UntrustedError(
        f"None of the keys given has signed {what}. Either it was tampered with, or it has "
        "another key, which --pubkey adds."
    )
