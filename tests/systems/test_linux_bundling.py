from hypothesis import given
from hypothesis import strategies as st

from mtpfarm.systems.linux.bundling import relocate

STRINGS = (b"@/ssl/cert.pem", b"@/ssl/certs", b'OPENSSLDIR: "@/ssl"', b"-I@/a -I@/b")


def installed_in(prefix):
    """As conda leaves a library: each string padded to the length of its placeholder."""
    return b"\1code".join(
        text.replace(b"@", prefix).ljust(len(text) + 255 * text.count(b"@"), b"\0")
        for text in STRINGS
    )


@given(st.text("abc +.()é", min_size=1, max_size=100))
def test_the_library_is_the_same_wherever_it_was_installed(folder):
    prefix = f"/home/{folder}".encode()
    relocated = relocate(installed_in(prefix), prefix)
    assert relocated == relocate(installed_in(b"/opt/toolchain"), b"/opt/toolchain")
    assert len(relocated) == len(installed_in(prefix))
    assert relocated.startswith(b"/etc/pki/tls/cert.pem\0")
    assert b"/etc/ssl/certs\0" in relocated
