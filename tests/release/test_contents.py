import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from mtpfarm import locations
from mtpfarm.formats import keys
from tests.support.command import mtpfarm
from tests.support.needs import program


@pytest.fixture
def released(maintainer, folder):
    tag = maintainer.add_required()
    maintainer.add("cuda-12.4")
    maintainer.publish(str(folder))
    return folder / tag


def test_minisign_and_sha256sum_accept_the_release(released, maintainer):
    minisign = [program("minisign"), "-Vm", "SHA256SUMS", "-p", maintainer.public]
    subprocess.run(minisign, cwd=released, check=True)
    checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=released, text=True)
    assert checked.count(": OK") == len(list(released.iterdir())) - 2 == 14
    with (released / "SHA256SUMS").open("a") as sums:
        sums.write("\n")
    assert subprocess.run(minisign, cwd=released).returncode


def test_the_notes_say_what_it_is_and_which_file_to_take(released):
    notes = (released / "RELEASE-NOTES.md").read_text()
    [cuda] = [line for line in notes.splitlines() if "NVIDIA" in line]
    for fact in (
        "7.5, 8.0, 8.6, 8.9, 9.0, or newer",
        "`cudart-llama-",
        "driver 525.60.13",
        "audited",
    ):
        assert fact in cuda
    for fact in ("f5e6915c28f10330885fcb9243a93ae98d3115ab", "0001-fix.patch", "run on hardware"):
        assert fact in notes


def test_the_sbom_is_valid_and_tells_what_ships_from_what_built_it(released):
    text = next(released.glob("*cuda*.cdx.json")).read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    parts = {part["name"]: part for part in json.loads(text)["components"]}
    scopes = [parts[name]["scope"] for name in ("openssl", "libcublas", "cmake")]
    assert scopes == ["required", "required", "excluded"]
    assert parts["kit"]["purl"] == "pkg:npm/%40scope/kit@1.2.3"
    assert parts["llama.cpp"]["pedigree"]["patches"][0]["diff"]["text"]["content"] == "the patch\n"


def test_another_process_puts_together_the_same_bytes(released, maintainer, tmp_path):
    key = maintainer.secret.read_text()
    result = maintainer.run("publish", "--to", tmp_path / "again", MTPFARM_SIGNING_KEY=key)
    assert key.split()[-1] not in result.stdout + result.stderr
    signature = "SHA256SUMS.minisig"
    assert (tmp_path / "again" / released.name / signature).read_bytes() == (
        released / signature
    ).read_bytes()


def test_a_dry_run_lists_the_files_and_writes_nothing(maintainer, folder):
    maintainer.add_required()
    result = maintainer.run("publish", "--to", folder, "--dry-run")
    assert (result.returncode, "vulkan-x64.cdx.json" in result.stdout) == (0, True)
    assert not folder.exists()


def test_an_installed_mtpfarm_repacks_the_files_of_its_wheel(real_wheel, tmp_path):
    install = ["install", "--quiet", "--no-deps", "--no-index", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, real_wheel], check=True)
    result = mtpfarm("wheel", cwd=tmp_path, PYTHONPATH=os.fspath(tmp_path / "site"))

    def content(path):
        with zipfile.ZipFile(path) as wheel:
            return {name: sorted(wheel.read(name).splitlines()) for name in wheel.namelist()}

    assert content(result.stdout.strip()) == content(real_wheel)


@pytest.mark.parametrize("password", ["", "open sesame"])
@pytest.mark.posix
def test_minisign_signs_with_our_keys(tmp_path, password):
    assert mtpfarm("keygen", "--out", tmp_path, MTPFARM_KEY_PASSWORD=password).returncode == 0
    assert (tmp_path / "release.key").stat().st_mode & 0o077 == 0
    shutil.copy(locations.checkout() / "LICENSE", tmp_path)
    argv = [program("minisign"), "-S", "-s", "release.key", "-m", "LICENSE"]
    subprocess.run(argv, input=f"{password}\n".encode(), cwd=tmp_path, check=True)
    signed = ((tmp_path / name).read_bytes() for name in ("LICENSE", "LICENSE.minisig"))
    keys.require_signed(*signed, [keys.public_key(tmp_path / "release.pub")], "it")


def test_we_sign_with_minisigns_key_and_never_prompt_for_its_password(maintainer, folder):
    argv = [program("minisign"), "-G", "-f", "-s", maintainer.secret, "-p", maintainer.public]
    subprocess.run(argv, input=b"sesame\nsesame\n", check=True)
    maintainer.add_required()
    flags = ("publish", "--to", folder, "--key", maintainer.secret)
    result = maintainer.run(*flags)
    assert (result.returncode, "MTPFARM_KEY_PASSWORD" in result.stderr) == (2, True)
    assert maintainer.run(*flags, MTPFARM_KEY_PASSWORD="sesame").returncode == 0
    assert maintainer.index(str(folder)).releases


def test_keygen_never_overwrites(maintainer):
    before = maintainer.public.read_bytes()
    maintainer.secret.unlink()
    assert maintainer.run("keygen", "--out", "keys").returncode == 2
    assert (maintainer.public.read_bytes(), maintainer.secret.exists()) == (before, False)


def test_a_key_saved_on_windows_is_the_same_key(maintainer):
    clean = keys.public_key(maintainer.public)
    maintainer.public.write_bytes(
        b"\xef\xbb\xbf" + maintainer.public.read_bytes().replace(b"\n", b"\r\n")
    )
    assert keys.spelt(keys.public_key(maintainer.public)) == keys.spelt(clean)


def test_a_key_given_in_place_of_a_file_is_not_echoed(maintainer, folder):
    key = maintainer.secret.read_text().split()[-1]
    for wrong in (key, maintainer.public):
        result = maintainer.run("publish", "--to", folder, "--key", wrong)
        assert (result.returncode, key in result.stderr) == (2, False)
