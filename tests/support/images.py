"""Build and run what `render` writes, as plain Docker does."""

import os
import shutil
from contextlib import contextmanager

from mtpfarm import files
from mtpfarm.verify.canary import models
from mtpfarm.verify.canary.vocabulary import alphabet
from tests.support.command import mtpfarm, wait_for


def build_image(engine, base_image, folder, name, *flags, holding=()):
    result = mtpfarm("render", "--out", folder, "--base-image", base_image, *flags)
    assert result.returncode == 0, result.stderr
    for path in holding:
        files.copy(path, folder / name / path.name)
    if (ca_bundle := os.environ.get("SSL_CERT_FILE")) and (folder / name / "ca").exists():
        shutil.copyfile(ca_bundle, folder / name / "ca/host.pem")
    options = {"buildargs": {"ARCHIVE": holding[0].name}} if holding else {}
    return engine.images.build(
        path=str(folder / name), network_mode="host", rm=True, timeout=1200, **options
    )[0]


@contextmanager
def healthy_server(engine, image, folder):
    """A container with no network, so requests are made from inside it."""
    model = models.CanaryFolder(folder).files(models.hybrid)["-m"]
    volumes = [f"{model}:/model.gguf:ro"]
    container = engine.containers.run(
        image, ["-m", "/model.gguf", "-t", "1"], detach=True, network_mode="none", volumes=volumes
    )

    def is_healthy():
        container.reload()
        assert container.status != "exited", container.logs()
        return container.attrs["State"]["Health"]["Status"] == "healthy"

    try:
        wait_for(is_healthy)
        yield container
    finally:
        container.remove(force=True)


def answers_as_a_user(container):
    body = '{"prompt": "abc", "n_predict": 5, "temperature": 0}'
    reply = container.exec_run(["curl", "-s", "-d", body, "http://127.0.0.1:8080/completion"])
    assert f'"content":"{alphabet(5, "abc")}"' in reply.output.decode()
    assert container.exec_run(["stat", "-c", "%u", "/proc/1"]).output == b"10001\n"
