"""Compare the speed of two builds, with MTP on and off.

    .venv/bin/python benchmarks/fix_overhead.py STOCK.tar.gz FIXED.tar.gz

The model is the canary. It does almost no arithmetic, so the server's own bookkeeping, which is
all that the fix touches, weighs far more here than on a real model. Each round starts each server
afresh, so both have a right carrier and do the same work. The stock build runs twice: its ratio
to itself is the noise.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

from mtpfarm.cli.tables import print_table
from mtpfarm.formats import tarball
from mtpfarm.verify.canary import models
from mtpfarm.verify.canary.vocabulary import alphabet
from mtpfarm.verify.routes.route import CANARY_ARGUMENTS
from mtpfarm.verify.under_test.server import serving

PROMPT_TOKENS = 2000
REPLY_TOKENS = 800
SPEEDS = {"prompt": "prompt_per_second", "generation": "predicted_per_second"}


def measure(server: Path, model: list[str], mtp: bool) -> dict[str, float]:
    arguments = list(CANARY_ARGUMENTS)
    if not mtp:
        arguments[arguments.index("draft-mtp")] = "none"
    request = {"prompt": alphabet(PROMPT_TOKENS), "n_predict": REPLY_TOKENS, "temperature": 0}
    with serving(server, [*model, *arguments]) as client:
        timings = client.post("/completion", request).json()["timings"]
    drafted = timings.get("draft_n", 0)
    if bool(drafted) != mtp or timings.get("draft_n_accepted", 0) != drafted:
        raise SystemExit(f"{server} did not draft as it should: {timings}")
    return {name: timings[key] for name, key in SPEEDS.items()}


def summary(ratios: list[float]) -> str:
    low, median, high = statistics.quantiles(ratios, n=4)
    return f"{median:.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare a stock and a fixed archive's speed.")
    parser.add_argument("stock", type=Path)
    parser.add_argument("fixed", type=Path)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()

    rows = [("MTP", "speed of", "fixed / stock (quartiles)", "stock / stock (quartiles)")]
    order = random.Random(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = models.CanaryFolder(folder).arguments(models.hybrid)
        archives = {"stock": options.stock, "again": options.stock, "fixed": options.fixed}
        servers = {
            label: tarball.unpack(archive, folder / label) / "llama-server"
            for label, archive in archives.items()
        }
        for mtp in (True, False):
            rounds = [
                {
                    label: measure(servers[label], model, mtp)
                    for label in order.sample([*servers], 3)
                }
                for _ in range(options.rounds)
            ]
            for speed in SPEEDS:
                fixed, noise = (
                    summary([each[label][speed] / each["stock"][speed] for each in rounds])
                    for label in ("fixed", "again")
                )
                rows.append(("on" if mtp else "off", speed, fixed, noise))
    print_table(rows)


if __name__ == "__main__":
    main()
