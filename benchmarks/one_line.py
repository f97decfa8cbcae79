"""How much longer the one line takes than its downloads, until a server answers.

After `build` and `client`, run `.venv/bin/python -m benchmarks.one_line dist` in the checkout.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mtpfarm.verify.canary import models
from mtpfarm.verify.routes.route import CANARY_ARGUMENTS
from mtpfarm.verify.under_test.server import serving
from tests.support.servers import serving_folder

ROUNDS = 5


def seconds(action: Callable[..., object], *arguments: object) -> float:
    started = time.monotonic()
    action(*arguments)
    return time.monotonic() - started


def run(*argv: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(argv, cwd=cwd, check=True, capture_output=True)


def install_and_ask(url: str, prefix: Path, model: list[str]) -> None:
    run("sh", "-c", 'curl -fsSL "$0/install.sh" | sh -s -- --prefix "$1"', url, prefix)
    with serving(prefix / "current/llama-server", [*model, *CANARY_ARGUMENTS]) as server:
        server.complete("abc", 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dist", type=Path)
    dist = parser.parse_args().dist.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store, mtpfarm = folder / "store", (sys.executable, "-P", "-m", "mtpfarm")
        model = models.CanaryFolder(folder).arguments(models.hybrid)
        (folder / "dist").symlink_to(dist)
        with serving_folder(store) as (url, asked):
            run(*mtpfarm, "keygen", "--out", folder)
            flags = ("--variant", "cpu", "--key", "release.key", "--url", url, "--to", store)
            run(*mtpfarm, "publish", *flags, cwd=folder)
            whole, downloads = [], []
            for number in range(ROUNDS):
                asked.clear()
                whole.append(seconds(install_and_ask, url, folder / f"prefix-{number}", model))
                paths = [next(store.rglob(file)).relative_to(store) for file, _ in asked]
                downloads.append(seconds(run, "curl", "-fsS", *(f"{url}/{p}" for p in paths)))
    total, fetching = statistics.median(whole), statistics.median(downloads)
    print(f"{total:.1f} s in all, {fetching:.1f} s of downloads, {total - fetching:.1f} s more")


if __name__ == "__main__":
    main()
