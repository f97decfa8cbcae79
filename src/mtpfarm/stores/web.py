"""HTTP with its failures sorted into kinds, and a folder or bucket that a web server serves."""

import time
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import quote, urlsplit

import requests
import urllib3

from mtpfarm.errors import StoreError
from mtpfarm.stores import base
from mtpfarm.stores.base import MissingError, TransientError, Versioned

_TIMEOUTS = (20, 300)
_SECONDARY_LIMIT_SECONDS = 60  # GitHub's advice, where it names no time


def request(
    session: requests.Session, method: str, url: str, accept: Collection[int] = (), **options: Any
) -> requests.Response:
    """One try. `accept` holds the statuses besides success that the caller handles."""
    # An address may hold a password, or a signed query.
    parts = urlsplit(url)
    what = f"{method} {parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    try:
        response = session.request(method, url, timeout=_TIMEOUTS, **options)
    except requests.exceptions.SSLError as error:
        raise StoreError(f"{what}: its certificate is not trusted.") from error
    except (requests.ConnectionError, requests.Timeout) as error:
        raise TransientError(f"{what}: no answer ({type(error).__name__}).") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise TransientError(f"{what}: the answer was cut short.") from error
    except requests.RequestException as error:
        raise StoreError(f"{what}: {type(error).__name__}.") from error
    status = response.status_code
    if response.ok or status in accept:
        return response
    message = f"{what} answered {status}: {' '.join(response.text.split())[:200]}"
    if (pause := _throttled_for(response)) is not None or status >= 500:
        raise TransientError(message, pause or 0)
    raise (MissingError if status == 404 else StoreError)(message)


def _throttled_for(response: requests.Response) -> float | None:
    headers = response.headers
    if response.status_code not in (403, 429, 503):
        return None
    if (after := headers.get("Retry-After", "")).isdigit():
        return float(after)
    if headers.get("X-RateLimit-Remaining") == "0":
        return float(headers.get("X-RateLimit-Reset", 0)) - time.time() + 1
    if "secondary rate limit" in response.text:
        return _SECONDARY_LIMIT_SECONDS
    return 0 if response.status_code == 429 else None


def download(session: requests.Session, url: str, **options: Any) -> Iterator[bytes]:
    with request(session, "GET", url, stream=True, **options) as response:
        try:
            # Some servers label a .gz file as compressed in transit. Its bytes are what is signed.
            yield from response.raw.stream(base.CHUNK_BYTES, decode_content=not url.endswith(".gz"))
        except urllib3.exceptions.HTTPError as error:
            raise TransientError(
                f"The download from {urlsplit(url).hostname} broke off."
            ) from error


class WebSource:
    def __init__(self, url: str) -> None:
        self._url = url.removesuffix("index.html").rstrip("/")
        self._session = requests.Session()
        self._session.headers["Accept-Encoding"] = "identity"

    def __str__(self) -> str:
        parts = urlsplit(self._url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def read(self, name: str) -> Versioned | None:
        def attempt() -> bytes:
            fresh = {"Cache-Control": "no-cache"}
            return base.whole(download(self._session, f"{self._url}/{name}", headers=fresh), name)

        try:
            return Versioned(base.retried(attempt), "")
        except MissingError:
            return None

    def stream(self, folder: str, name: str) -> Iterator[bytes]:
        return download(self._session, f"{self._url}/{quote(folder)}/{quote(name)}")
