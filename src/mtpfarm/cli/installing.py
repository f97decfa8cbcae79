"""Tasks of a downloader."""

from invoke import Context

from mtpfarm import locations
from mtpfarm.cli.flags import given
from mtpfarm.cli.task import task
from mtpfarm.cli.terminal import Terminal, as_typed
from mtpfarm.errors import UsageError


@task(
    source="A folder, an https address, s3://bucket/prefix, or github:owner/repo.",
    pubkey="The file of a public key to trust. May repeat.",
    variant="Take this variant, and not the one that suits this machine.",
    tag="A release, or a channel: latest, or the name of a pin.",
    prefix="The folder to install in. Default: mtpfarm, in your data folder.",
)
def install(
    _: Context,
    source: str | None = None,
    pubkey: list[str] | None = None,
    variant: str | None = None,
    tag: str | None = None,
    prefix: str | None = None,
) -> None:
    """Pick the archive for this machine, check it, start it once, and switch to it."""
    from mtpfarm.formats import keys
    from mtpfarm.pipeline import install as job
    from mtpfarm.stores.address import open_source

    store = open_source(given(source, "--source", "It is where the releases are."))
    if not pubkey:
        raise UsageError("Give --pubkey. It is the release.pub of whoever publishes there.")
    trusted = [keys.public_key(locations.typed(path)) for path in pubkey]
    folder = locations.typed(prefix).absolute() if prefix else locations.installs()
    server = job.install(store, trusted, folder, Terminal(), tag=tag, variant=variant)
    print("Installed. Start the server with MTP on:")
    print(as_typed([str(server), "-m", "MODEL.gguf", "--spec-type", "draft-mtp"]))
