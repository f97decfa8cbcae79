"""A dist/ of small stand-in archives with the real matrix's names, and who publishes it."""

import hashlib
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest
import yaml

from mtpfarm import __version__, files, locations, systems
from mtpfarm.addresses import without_passwords
from mtpfarm.build.farm import Farm
from mtpfarm.build.packaging import describe
from mtpfarm.build.steps import recipe
from mtpfarm.build.steps.plan import Plan
from mtpfarm.build.toolchains import provision
from mtpfarm.build.toolchains.locked import toolchains_of
from mtpfarm.engine import tar_of
from mtpfarm.events import Silent
from mtpfarm.formats import keys, names, packing, tarball
from mtpfarm.formats.image_record import RECORD, ImageRecord
from mtpfarm.formats.index import INDEX, Index
from mtpfarm.formats.manifest import MANIFEST, Companion, list_files
from mtpfarm.formats.oci import ImageLayout
from mtpfarm.formats.report import Device, Level, Report, Verdict, outcome
from mtpfarm.images import assembly
from mtpfarm.install import installer
from mtpfarm.install.choice import choose
from mtpfarm.install.host import Host
from mtpfarm.matrix.project import Project
from mtpfarm.release import assembling, contents, maintenance, publishing
from mtpfarm.release.client.record import ClientRecord, client_code_digest, record_beside
from mtpfarm.release.client.scripts import client_name, clients_in
from mtpfarm.release.omissions import Without
from mtpfarm.release.publisher import Publisher
from mtpfarm.source.series import read_series
from mtpfarm.stores.address import open_source, open_store
from mtpfarm.verify.completeness import required_titles
from mtpfarm.verify.under_test.unpacked import unpack
from tests.support.command import mtpfarm

PLAIN_HOST = Host(platform="linux-x64", version="2.36")
_MATRIX = (locations.defaults() / "matrix.yaml").read_bytes()
WRITES = ("claim", "upload", "remove", "reveal", "swap", "show", "discard")


class Watched:
    """A store that tells `before` of each write."""

    def __init__(self, address, before):
        self._store, self._before = open_store(address), before

    def __getattr__(self, name):
        def call(*arguments, **options):
            if name in WRITES:
                self._before(name, *arguments)
            return getattr(self._store, name)(*arguments, **options)

        return call


def whole_releases(maintainer, address):
    """The tags that a reader finds, after checking each of their files."""
    index, store = maintainer.index(address), open_store(address)
    for release in index.releases:
        for name, file in release.files.items():
            assert (
                hashlib.sha256(b"".join(store.stream(release.tag, name))).hexdigest() == file.sha256
            )
    tags = [release.tag for release in index.releases]
    assert set(index.channels.values()) <= set(tags)
    if "latest" in index.channels and (channel := store.read("channels/latest")):
        assert channel.content.decode().strip() in tags
    return tags


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class OneStore(Publisher):
    def yank(self, tag, reason):
        return maintenance.yank([self], tag, reason)


class Maintainer:
    """A folder with a matrix, keys and dist/."""

    def __init__(self, folder: Path):
        self.folder, self.dist = folder, folder / "dist"
        self.data = yaml.load(_MATRIX, yaml.CSafeLoader)
        self.data.pop("suffix", None)  # a fork may have its own, and any revision
        for pin in self.data["pins"].values():
            pin["revision"] = 1
        for name, variant in self.data["variants"].items():
            for row in variant["platforms"].values():  # two archives are enough for most tests
                if row.get("release") == "required" and name not in ("cpu", "vulkan"):
                    row["release"] = "optional"
        self.secret, self.public = keys.generate(folder / "keys", str)
        self.save()

    @classmethod
    def of_real_builds(cls, folder, real_farm, base_image):
        """With the shipped revisions, so that it finds their steps in the user's cache."""
        maintainer = cls(folder)
        for name, pin in real_farm.project.matrix.pins.items():
            maintainer.data["pins"][name]["revision"] = pin.revision
        maintainer.data["base_image"] = base_image
        maintainer.data["images"]["packages"] = ["curl"]  # ffmpeg takes minutes to install
        maintainer.save()
        return maintainer

    def save(self):
        (self.folder / "matrix.yaml").write_text(
            yaml.dump(self.data, Dumper=yaml.CSafeDumper, sort_keys=False)
        )
        self.project = Project.load(self.folder / "matrix.yaml")

    def target(self, variant="cpu", pin=None, platform=None):
        platforms = self.project.matrix.variants[variant].platforms
        platform = platform or ("linux-x64" if "linux-x64" in platforms else next(iter(platforms)))
        return self.project.target(variant, pin, on=platform)

    def add(
        self,
        variant,
        pin=None,
        *,
        content=b"server",
        real=None,
        families=(),
        report=None,
        on=None,
        **manifest_changes,
    ):
        """`real` is a folder whose files the archive gets, in place of a stand-in for a server.

        `families` are tuples of architectures, each of which gets a runtime archive.
        """
        target = self.target(variant, pin, on)
        path = self.dist / target.archive_name
        self.dist.mkdir(exist_ok=True)
        toolchains = toolchains_of(self.project, target)
        plan = Plan(
            target=target,
            toolchains=toolchains,
            patches=read_series(self.project.find(self.project.series(target.pin).folder)),
            flags={name: each.flags for name, each in recipe.for_steps(target, toolchains).items()},
            tree="",
            web_ui=None,
            core=None,
            plugins=[],
        )
        with tempfile.TemporaryDirectory() as name:
            folder, runtime = Path(name, "archive"), Path(name, "runtime")
            files.write(folder / "llama-server", content)
            if real:
                files.copy(real, folder)
            files.write(folder / "mtp-prompt-cache-fix.patch", b"the patch\n")
            files.write(folder / "licenses/web-ui.txt", b"== @scope/kit 1.2.3 (MIT)\n\nTerms.\n")
            for patch in plan.patches:
                files.write(folder / "patches" / patch.name, patch.content)
            changes = {"files": list_files(folder), "family_companions": ()}
            for archs in families:
                for library in (*target.runtime.libraries, f"rocblas/{archs[0]}.dat"):
                    files.write(runtime / archs[0] / library, library.encode())
                prefix, listed = f"rocm-{archs[0]}", list_files(runtime / archs[0])
                packing.pack(runtime / archs[0], "runtime", names.companion_beside(path, prefix))
                companion = Companion(prefix=prefix, files=listed, archs=archs)
                changes["family_companions"] = (*changes.get("family_companions", ()), companion)
            if (row := target.runtime.companion) and target.gpu.backend.api == "cuda":
                for library in row.libraries:
                    files.write(runtime / Path(library).name, library.encode())
                packing.pack(runtime, "runtime", names.companion_beside(path, row.prefix))
                changes["companion"] = Companion(prefix=row.prefix, files=list_files(runtime))
            manifest = describe.manifest(plan, {}).model_copy(update=changes | manifest_changes)
            manifest.write(folder / MANIFEST)
            pack = packing.pack if names.is_zip(path) else partial(tarball.pack, effort=0)
            pack(folder, target.folder_name, path)
            files.write(Path(name, "tests", "test-backend-ops"), b"a stand-in")
            pack(Path(name, "tests"), target.folder_name, names.tests_beside(path))
        fields = {
            "subject": path.name,
            "sha256": files.sha256_of(path),
            "tests_sha256": files.sha256_of(names.tests_beside(path)),
            "build_string": manifest.build_string,
            "verdict": Verdict.PASSED,
            "host": "a stand-in",
            "finished": datetime(2026, 1, 1, tzinfo=UTC),
            "mtpfarm": "0",
            "level": Level.AUDITED if target.gpu else Level.HARDWARE,
            "device": None if target.gpu else Device(name="A processor", driver="Linux"),
        }
        if target.platform == "win-x64" and target.row.built_on:
            fields |= {"level": Level.WINE, "device": Device(name="wine-8.0", driver="Linux")}
        titles = required_titles(manifest, (report or {}).get("level") or fields["level"])
        fields["checks"] = [outcome(*title.split(": ", 1), [], "a stand-in") for title in titles]
        Report(**fields | (report or {})).write(names.report_beside(path))
        return path

    def add_required(self, pin=None, revision=None, **options):
        """Returns the tag."""
        if revision:
            self.data["pins"][pin or "1.0"]["revision"] = revision
            self.save()
        for variant in ("cpu", "vulkan"):
            self.add(variant, pin, **options)
        return self.target(pin=pin).tag

    def add_night(self, number, variants=("cpu", "vulkan")):
        """The pin `nightly` is the default one from then on. Returns the tag."""
        pins = self.data["pins"]
        pins["nightly"] = pins["1.0"] | {"commit": f"{number:012}".ljust(40, "f"), "revision": 1}
        self.data["default_pin"] = "nightly"
        self.save()
        for variant in variants:
            self.add(variant)
        return self.target().tag

    def add_image(self, variant, pin=None, *, platform=None, base=b"packages", reused=False):
        """Of its archive, as `image` leaves it, with a stand-in for the base and the checks."""
        target = self.target(variant, pin, platform)
        archive, container = self.dist / target.archive_name, target.runtime.container
        files.remove_folder((layout := ImageLayout(names.image_beside(archive))).folder)
        architecture = systems.PLATFORMS[target.platform].image_platform.partition("/")[2]
        config = {"architecture": architecture, "os": "linux", "config": {"Env": []}}
        below = layout.add_image(config, [layout.add_tar(tar_of({"base": base}))])
        with tempfile.TemporaryDirectory() as name:
            unpacked = unpack(archive, Path(name))
            image = assembly.assemble(
                layout, below, unpacked.folder, unpacked.manifest, container.env, {}
            )
        report = Report.read(names.report_beside(archive))
        ImageRecord(
            archive_sha256=report.sha256,
            settings=assembly.settings(self.project.matrix, target),
            image=image,
            base=below,
            base_tag="base-stand-in",
            base_created=datetime.now(UTC),
            base_is_reused=reused,
            report=report.model_copy(update={"sha256": image.digest.partition(":")[2]}),
        ).write(layout.folder / RECORD)
        return layout, image

    def add_client(self, content, platform="linux-x64"):
        files.write(path := self.dist / client_name(platform), content)
        ClientRecord(
            version=__version__,
            platform=platform,
            sha256=files.sha256_of(path),
            code=client_code_digest(),
            ran=True,
        ).write(record_beside(path))

    @property
    def key(self):
        return keys.secret_key(self.secret.read_bytes(), str)

    def farm(self):
        return Farm(self.project, Silent())

    def publisher(self, store):
        store = open_store(store) if isinstance(store, str) else store
        opened = partial(provision.repository, self.farm())
        return OneStore(store, self.key, reporter=Silent(), open_repository=opened)

    @contextmanager
    def contents(self, pin=None, variants=None):
        selection = assembling.archives(self.farm(), self.dist, pin, variants, Without())
        with tempfile.TemporaryDirectory() as scratch:
            yield contents.assemble(
                selection,
                Path(scratch),
                upstream=without_passwords(self.project.matrix.upstream),
                default_pin=self.project.matrix.default_pin,
                key=self.key,
                clients=clients_in(self.dist),
            )

    def publish(self, store, pin=None, variants=None):
        """What dist/ has, with none of the rules that compare it with earlier releases."""
        with self.contents(pin, variants) as ready:
            return self.publisher(store).publish(ready)

    def release(self, *stores, **request):
        """All that the task `publish` does."""
        asked = publishing.PublishRequest(
            dist=self.dist, stores=list(map(str, stores)), key=self.key, **request
        )
        return publishing.publish(self.farm(), asked)

    def run(self, *arguments, **env):
        return mtpfarm(*arguments, cwd=self.folder, **env)

    def index(self, address):
        found = open_source(address).read(INDEX)
        return Index.checked(found.content, [keys.public_key(self.public)]) if found else Index()

    def install(self, address, prefix, host=PLAIN_HOST, tag=None, try_out=lambda folder: None):
        if systems.of(host.platform).has_links and not systems.here().has_links:
            pytest.skip("an install for that host needs links")
        source = open_source(address)
        index = self.index(address)
        release = index.find(index.channels.get(tag or names.LATEST, tag))
        chosen = choose(release, host, None)
        return installer.install(source, release, chosen, prefix, try_out, Silent())
