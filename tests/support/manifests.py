from mtpfarm.formats.manifest import Limits, Manifest, list_files
from mtpfarm.formats.report import Status
from mtpfarm.verify.audit.archive import audit

GLIBC = ("libc.so.6", "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1")


def manifest_of(folder, glibc="2.28", unpacked_mib=5, **changes):
    fields = {
        "tag": "9.9-r1-aaaaaaaaaaaa-mtp-fixed",
        "pin": "tiny",
        "commit": "a" * 40,
        "version": "9.9",
        "revision": 1,
        "build_number": 0,
        "variant": "cpu",
        "platform": "ubuntu-x64",
        "stock": False,
        "narrowed": (),
        "patches": {},
        "toolchains": {},
        "flags": {},
        "web_ui": False,
        "limits": Limits(glibc=glibc, host_libraries=GLIBC, unpacked_mib=unpacked_mib),
        "tests": (),
        "known_limits": {},
        "files": list_files(folder),
    }
    return Manifest(**fields | changes)


def faults(folder, manifest=None, packed=(), **changes):
    """What the audit finds, by check."""
    checks = audit(folder, manifest or manifest_of(folder, **changes), packed)
    return {check.name: check.detail for check in checks if check.status is not Status.PASSED}
