"""Tasks that release."""

import json as json_format
import re
from pathlib import Path
from typing import TYPE_CHECKING

from invoke import Context

from mtpfarm import locations
from mtpfarm.cli.flags import given, open_farm
from mtpfarm.cli.task import task
from mtpfarm.cli.terminal import Terminal
from mtpfarm.errors import UsageError

if TYPE_CHECKING:
    from mtpfarm.release.publisher import Publisher

_TO = "A folder, s3://bucket/prefix, or github:owner/repo."
_KEY = "The secret key's file. Default: the key in MTPFARM_SIGNING_KEY."
_FORMER_KEY = "A former public key, which may have signed the store's index. May repeat."


def _publisher(to: str | None, key: str | None, former: list[str] | None) -> "Publisher":
    from mtpfarm.cli import secrets
    from mtpfarm.release.publisher import Publisher
    from mtpfarm.stores.address import open_store

    store = open_store(given(to, "--to", _TO))
    return Publisher(store, secrets.signing_key(key), Terminal(), secrets.former_keys(former))


@task("tag")
def tag_(_: Context, pin: str | None = None, matrix: str | None = None) -> None:
    """Print the name of a pin's release, which is the git tag to push."""
    from mtpfarm.matrix.project import release_tag

    project = open_farm(matrix).project
    print(release_tag(project.matrix.pins[project.pin_name(pin)]))


@task(
    tag="Plan the pin that has this tag.",
    gpu_runners="The labels of the GPU runners that exist, with commas.",
)
def plan(
    _: Context,
    pin: str | None = None,
    tag: str | None = None,
    gpu_runners: str = "",
    json: bool = False,
    matrix: str | None = None,
) -> None:
    """Show the jobs of a release, and their runners."""
    from mtpfarm.cli import tables
    from mtpfarm.pipeline import releasing

    farm = open_farm(matrix)
    if pin and tag:
        raise UsageError("Give --pin or --tag, not both.")
    pin = releasing.pin_of_tag(farm.project, tag) if tag else pin
    jobs = releasing.jobs(farm.project, pin, re.findall(r"[\w.+-]+", gpu_runners))
    for name, reason in jobs.left_out.items():
        farm.reporter.note(f"left out, as it is optional: {name}. {reason}")
    if json:
        print(json_format.dumps(jobs.as_json(), indent=2))
        return
    print(jobs.tag)
    rows = [
        *(("shared", job.id, job.runner, job.required) for job in jobs.shared),
        *(("archive", job.id, job.runner, job.required) for job in jobs.archives),
        *(("device", job.id, job.runner, job.required) for job in jobs.devices),
    ]
    tables.print_table((*row, "required" if required else "optional") for *row, required in rows)


@task(
    to=_TO,
    key=_KEY,
    pubkey=_FORMER_KEY,
    variant="Release these variants, and not the matrix's set. May repeat, or be a glob.",
    dry_run="Check everything and list the files. Write nothing.",
    abandon="Clear an unfinished publish of the pin's tag, and publish nothing.",
)
def publish(
    _: Context,
    to: str | None = None,
    key: str | None = None,
    pubkey: list[str] | None = None,
    pin: str | None = None,
    variant: list[str] | None = None,
    dry_run: bool = False,
    abandon: bool = False,
    matrix: str | None = None,
) -> None:
    """Sign the archives of one tag in dist/, and release them all or none."""
    from mtpfarm.cli import secrets, tables
    from mtpfarm.matrix.project import release_tag
    from mtpfarm.pipeline import releasing

    farm = open_farm(matrix)
    tag = release_tag(farm.project.matrix.pins[farm.project.pin_name(pin)])
    if abandon:
        if dry_run:
            raise UsageError("--abandon has no dry run. It never touches a finished release.")
        cleared = _publisher(to, key, pubkey).abandon(tag)
        print(f"cleared the unfinished {tag}" if cleared else f"{to} holds nothing of {tag}")
        return
    given(to, "--to", _TO)
    publisher = None if dry_run and not secrets.has_key(key) else _publisher(to, key, pubkey)
    signer = publisher.key if publisher else None
    with releasing.assembled(farm, Path("dist"), pin, variant, signer) as contents:
        if publisher and not dry_run:
            new = publisher.publish(contents)
            print(f"published {tag} to {to}" if new else f"{to} has {tag} already")
        elif publisher and publisher.is_published(contents.release):
            print(f"{to} has {tag} already")
        else:
            print(f"would publish {tag} to {to}" + ("" if publisher else ", unread without a key"))
            sizes = contents.release.files
            tables.print_table(((name, f"{sizes[name].size:,}") for name in contents.paths), "  ")


@task(tag="The release.", to=_TO, key=_KEY, pubkey=_FORMER_KEY, reason="Shown to downloaders.")
def yank(
    _: Context,
    tag: str,
    to: str | None = None,
    key: str | None = None,
    pubkey: list[str] | None = None,
    reason: str = "no reason given",
) -> None:
    """Mark a release as withdrawn, and move the channels back. Nothing is deleted."""
    from mtpfarm.formats.index import LATEST

    index = _publisher(to, key, pubkey).yank(tag, reason)
    print(f"{tag} is withdrawn; latest is {index.channels.get(LATEST, 'nothing')}")


@task(out="The folder for release.key and release.pub.")
def keygen(_: Context, out: str | None = None) -> None:
    """Write a pair of minisign keys. Its password is MTPFARM_KEY_PASSWORD, or is asked for."""
    from mtpfarm.cli import secrets
    from mtpfarm.formats import keys

    folder = locations.typed(given(out, "--out", "It is the folder for the keys."))
    secret, public = keys.generate(folder, secrets.new_password)
    print(f"{secret}: keep it secret\n{public}: give it to downloaders")


@task(out="The folder to write to.")
def wheel(_: Context, out: str = "dist") -> None:
    """Write the wheel of this mtpfarm, as a release holds it."""
    from mtpfarm.release.wheel import make

    print(make(Path(out).absolute()))
