"""GitHub Releases. A folder is a release, which stays a draft until it is revealed.

Assets have no conditional write, and a published release may be immutable. So documents are
files on a branch of their own, where a write names the version that it replaces.
"""

import base64
import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests

from mtpfarm.errors import StoreError, TagTakenError
from mtpfarm.stores import base, web
from mtpfarm.stores.base import MissingError, PublicAddress, PublicPages, TransientError, Versioned

BRANCH = "release-index"
_API, _SITE = "https://api.github.com", "https://github.com"
MAX_ASSET_BYTES = 2**31 - 1
_WITHDRAWN = "Withdrawn: "
_CONFLICT, _REJECTED = 409, 422

Json = dict[str, Any]


class _NotListedError(TransientError):
    pass


class GitHubStore:
    def __init__(self, repository: str, *, patient: bool = True) -> None:
        self._repository = repository
        self._patient = patient
        self._timeouts = web.timeouts(patient=patient)
        api = os.environ.get("GITHUB_API_URL") or _API
        self._api = f"{api.rstrip('/')}/repos/{repository}"
        self._releases: dict[str, Json] = {}
        self._sent: dict[str, set[str]] = {}
        self._session = web.new_session()
        self._session.headers.update(
            {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        )
        if token := _token():
            self._session.auth = _bearer(token)

    def __str__(self) -> str:
        return f"github:{self._repository}"

    def _call(
        self, method: str, path: str, accept: Collection[int] = (), **options: Any
    ) -> requests.Response:
        url = path if "://" in path else f"{self._api}/{path}"
        options["timeout"] = self._timeouts
        return base.retried(
            lambda: web.request(self._session, method, url, accept, **options),
            patient=self._patient,
        )

    def public_address(self) -> PublicAddress:
        releases = f"{_site() or _SITE}/{self._repository}/releases"
        return PublicAddress(
            source=str(self), folders=f"{releases}/download", scripts=f"{releases}/latest/download"
        )

    def _listing(self, path: str) -> Iterator[Json]:
        url: str | None = f"{path}?per_page=100"
        while url:
            page = self._call("GET", url)
            yield from page.json()
            url = page.links.get("next", {}).get("url")

    def read(self, name: str) -> Versioned | None:
        raw = {"Accept": "application/vnd.github.raw+json"}
        try:
            content = self._call("GET", f"contents/{name}?ref={BRANCH}", headers=raw).content
        except MissingError:
            return None
        return Versioned(
            content, hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        )

    def swap(self, name: str, content: bytes, version: str | None) -> bool:
        message = f"Update {name}"
        if (
            version is None
            and self._call("GET", f"git/ref/heads/{BRANCH}", [404]).status_code == 404
        ):
            file = {"path": name, "mode": "100644", "type": "blob", "content": content.decode()}
            tree = self._call("POST", "git/trees", json={"tree": [file]}).json()["sha"]
            first = {"message": message, "tree": tree, "parents": []}
            commit = self._call("POST", "git/commits", json=first).json()["sha"]
            ref = {"ref": f"refs/heads/{BRANCH}", "sha": commit}
            return self._call("POST", "git/refs", [_REJECTED], json=ref).ok
        change = {
            "message": message,
            "branch": BRANCH,
            "content": base64.b64encode(content).decode(),
        }
        change |= {"sha": version} if version else {}
        return self._call("PUT", f"contents/{name}", [_CONFLICT, _REJECTED], json=change).ok

    def _all_of(self, tag: str) -> list[Json]:
        """Drafts may share a tag, and only the listing has them. The one to use comes first."""
        found = (release for release in self._listing("releases") if release["tag_name"] == tag)
        return sorted(found, key=_precedence)

    def _release(self, tag: str) -> Json:
        if tag not in self._releases:
            published = self._call("GET", f"releases/tags/{quote(tag)}", [404])
            if not (found := [published.json()] if published.ok else self._all_of(tag)):
                raise MissingError(f"{self} has no release {tag}.")
            self._releases[tag] = found[0]
        return self._releases[tag]

    def _assets(self, tag: str) -> dict[str, Json]:
        """The listing can lag behind an upload."""
        listed: dict[str, Json] = {}

        def attempt() -> None:
            listing = self._listing(f"releases/{self._release(tag)['id']}/assets")
            found = {asset["name"]: asset for asset in listing}
            listed.clear()
            listed.update(found)
            if awaited := self._sent.get(tag, set()) - found.keys():
                raise _NotListedError(f"{self} does not list {min(awaited)}.")

        try:
            base.retried(attempt)
        except StoreError as error:
            if not isinstance(error.__cause__, _NotListedError):
                raise
            del self._sent[tag]  # they are really gone
        return listed

    def names(self, folder: str) -> set[str]:
        try:
            assets = self._assets(folder)
        except MissingError:
            return set()
        return {name for name, asset in assets.items() if asset["state"] == "uploaded"}

    def stream(self, folder: str, name: str, start: int = 0) -> Iterator[bytes]:
        if (asset := self._assets(folder).get(name)) is None:
            raise MissingError(f"Release {folder} of {self} has no {name}.")
        binary = {"Accept": "application/octet-stream"}
        return web.download(
            self._session, asset["url"], start=start, headers=binary, timeout=self._timeouts
        )

    def claim(self, folder: str, name: str, content: bytes) -> bytes:
        if not (found := self._all_of(folder)):
            made = self._new_draft(folder)
            # A rival, or a retry whose first answer was lost, may have made another. And the
            # listing can lag, and lack ours.
            others = (each for each in self._all_of(folder) if each["id"] != made["id"])
            found = sorted([made, *others], key=_precedence)
        self._releases[folder], *spare = found
        for draft in spare:
            self._call("DELETE", f"releases/{draft['id']}", [404])
        if not found[0]["draft"] and name not in self.names(folder):
            raise TagTakenError(
                f"{self} has a public release {folder} that mtpfarm did not make, where files "
                "would appear one by one. Delete it and keep its tag, or raise the revision."
            )

        def attempt() -> bytes:
            if name not in self.names(folder):
                self._send(folder, name, content)
            return base.whole(self.stream(folder, name), name)

        return base.retried(attempt)

    def _new_draft(self, tag: str) -> Json:
        draft = {"tag_name": tag, "name": tag, "draft": True}
        # Where the tag does not exist yet, GitHub would put it on the default branch's head.
        is_ours = os.environ.get("GITHUB_REPOSITORY") == self._repository
        commit = os.environ.get("GITHUB_SHA") if is_ours else None
        if commit and not self._call("GET", f"git/ref/tags/{quote(tag)}", [404]).ok:
            draft["target_commitish"] = commit
        return dict(self._call("POST", "releases", json=draft).json())

    def upload(self, folder: str, path: Path) -> None:
        if path.stat().st_size > MAX_ASSET_BYTES:
            raise StoreError(f"{path.name} is too large: GitHub takes assets under 2 GiB.")

        def attempt() -> None:
            with path.open("rb") as file:
                self._send(folder, path.name, file)

        base.retried(attempt)

    def remove(self, folder: str, name: str) -> None:
        if held := self._assets(folder).get(name):
            self._sent.get(folder, set()).discard(name)
            self._call("DELETE", held["url"], [404])

    def _send(self, tag: str, name: str, body: object) -> None:
        """One try. A failed upload leaves an empty asset that holds the name."""
        if held := self._assets(tag).get(name):
            if held["state"] == "uploaded":
                return
            self._call("DELETE", held["url"], [404])
        url = self._release(tag)["upload_url"].partition("{")[0]
        kind = {"Content-Type": base.content_type(name)}
        options: Json = {"params": {"name": name}, "headers": kind, "data": body}
        response = web.request(self._session, "POST", url, [_REJECTED], **options)
        if not response.ok:
            raise TransientError(f"{self} did not take {name}: {response.text[:200]}")
        self._sent.setdefault(tag, set()).add(name)

    def discard(self, folder: str) -> bool:
        known = [self._releases[folder]] if folder in self._releases else []  # the listing can lag
        found = self._all_of(folder) or known
        if not all(release["draft"] for release in found):
            raise TagTakenError(
                f"{folder} is public on {self}, and people may have it. Publish the same files "
                "to finish its index, or raise the revision."
            )
        for release in found:
            self._call("DELETE", f"releases/{release['id']}", [404])
        self._releases.pop(folder, None)
        self._sent.pop(folder, None)
        return bool(found)

    def _change(self, tag: str, **changes: object) -> None:
        path = f"releases/{self._release(tag)['id']}"
        self._releases[tag] = self._call("PATCH", path, json={"tag_name": tag, **changes}).json()

    def reveal(self, folder: str, notes: str) -> None:
        # Ask again: a rival may have revealed it, and made it the latest.
        if self._call("GET", f"releases/{self._release(folder)['id']}").json()["draft"]:
            self._change(folder, draft=False, body=notes, make_latest="false")

    def show(self, public: PublicPages) -> None:
        for tag in sorted(public.withdrawn):
            with suppress(MissingError):  # its owner may have deleted it
                if not self._release(tag)["prerelease"]:
                    # A prerelease is never the latest.
                    self._change(tag, prerelease=True, name=_WITHDRAWN + tag, make_latest="false")
        if public.latest:
            latest = self._call("GET", "releases/latest", [404])
            if latest.json().get("tag_name") != public.latest:
                self._change(public.latest, make_latest="true")


class _Downloads:
    """What anyone may fetch. These addresses do not count against the API's limit."""

    def __init__(self, site: str, repository: str) -> None:
        self._repository = repository
        self._documents = web.WebSource(f"{site}/{repository}/raw/{BRANCH}")
        self._assets = web.WebSource(f"{site}/{repository}/releases/download")

    def __str__(self) -> str:
        return f"github:{self._repository}"

    def read(self, name: str) -> Versioned | None:
        return self._documents.read(name)

    def stream(self, folder: str, name: str, start: int = 0) -> Iterator[bytes]:
        return self._assets.stream(folder, name, start)


def source_of(repository: str) -> base.Source:
    """A token means the API, since the repository may be private. So does an unknown site."""
    if (site := _site()) and not _token():
        return _Downloads(site, repository)
    return GitHubStore(repository, patient=False)


def _site() -> str | None:
    is_public_api = (os.environ.get("GITHUB_API_URL") or _API) == _API
    return os.environ.get("GITHUB_SERVER_URL", "").rstrip("/") or (_SITE if is_public_api else None)


def _token() -> str:
    return (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()


def _precedence(release: Json) -> tuple[bool, int]:
    return release["draft"], release["id"]


def _bearer(token: str) -> Callable[[requests.PreparedRequest], requests.PreparedRequest]:
    """As `auth`, it wins over a .netrc, and requests drops it on a redirect to another host."""

    def authorised(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    return authorised
