"""The variants of one `build`: what each would take, and how each went."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mtpfarm.compile import changes, package
from mtpfarm.compile.runner import Runner
from mtpfarm.errors import FarmError
from mtpfarm.matrix.target import Target
from mtpfarm.pipeline import build
from mtpfarm.pipeline.farm import Farm


@dataclass(frozen=True)
class Forecast:
    step: str
    state: str
    reason: str = ""


@dataclass(frozen=True)
class Outcome:
    target: Target
    result: build.Built | FarmError
    seconds: float
    steps: int
    hits: int
    remote_hits: int


def forecast(farm: Farm, target: Target, only: str | None = None) -> Iterator[Forecast]:
    plan, cache = farm.plan(target), farm.cache
    wanted = build.entries(farm, plan, only)

    def found(name: str, key: str, shared: bool) -> str | None:
        if cache.entry(name, key).is_dir():
            return "cached"
        return "in the remote cache" if shared and cache.is_remote(name, key) else None

    packed = package.NAME in wanted and found(
        package.NAME, package.key(plan), package.is_shared(plan)
    )
    for step in (step for step in plan.steps if step.name in wanted):
        if state := found(step.name, step.key, step.shared):
            yield Forecast(step.name, state)
        elif packed:
            yield Forecast(step.name, "not needed")
        else:
            why = changes.explain(cache.entries(step.name), farm.store, step.inputs, step.sources)
            yield Forecast(step.name, "to run", why)
    if packed:
        yield Forecast(package.NAME, packed)
    elif package.NAME in wanted:
        why = changes.explain(cache.entries(package.NAME), farm.store, package.inputs(plan))
        yield Forecast(package.NAME, "to run", why)


def attempt(farm: Farm, runner: Runner, target: Target, dist: Path) -> Outcome:
    cache, started = runner.cache, time.monotonic()
    made, fetched = set(cache.made), set(cache.fetched)
    entries: dict[str, Path] = {}
    result: build.Built | FarmError
    try:
        plan = farm.plan(target)
        entries = build.entries(farm, plan)
        result = build.carry_out(farm, runner, plan, dist)
    except FarmError as error:
        result = error
    hits = {entry for entry in entries.values() if entry.is_dir()} - (cache.made - made)
    remote_hits = hits & (cache.fetched - fetched)
    # A finished package stands for all the steps before it.
    if entries.get(package.NAME) in hits:
        absent = set(entries.values()) - hits
        remote_hits |= absent if entries[package.NAME] in remote_hits else set()
        hits |= absent
    seconds = time.monotonic() - started
    return Outcome(target, result, seconds, len(entries), len(hits), len(remote_hits))
