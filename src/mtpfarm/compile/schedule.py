"""Which steps run when, and how many compilers at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from mtpfarm.compile.step import Step
from mtpfarm.events import Halt
from mtpfarm.executors.base import Capacity

MEMORY_PER_JOB = 2 * 2**30
_MEMORY_OF_THE_WEB_UI = 4 * 2**30


def jobs_for(capacity: Capacity) -> int:
    return max(1, min(capacity.cores, round(capacity.memory / MEMORY_PER_JOB)))


def steps_at_once(capacity: Capacity, jobs: int) -> int:
    """One compiles, while another downloads, configures or builds the web UI on a single core."""
    has_room = capacity.memory >= jobs * MEMORY_PER_JOB + _MEMORY_OF_THE_WEB_UI
    return 2 if jobs > 1 and has_room else 1


def with_needs(steps: Sequence[Step]) -> list[Step]:
    """Each step once, after those that it needs."""
    ordered: dict[str, Step] = {}
    for step in steps:
        for each in (*with_needs([needed for needed, _ in step.needs.values()]), step):
            ordered.setdefault(each.key, each)
    return list(ordered.values())


def run_side_by_side(
    steps: Sequence[Step], run: Callable[[Step, Halt], None], at_once: int
) -> None:
    """In order, as far as their needs allow. A failure or Ctrl-C stops the others."""
    pending, halt = list(steps), Halt()
    running: dict[Future[None], Step] = {}
    with ThreadPoolExecutor(at_once) as pool:
        try:
            while pending or running:
                unfinished = {step.key for step in (*pending, *running.values())}
                ready = [
                    step
                    for step in pending
                    if not any(needed.key in unfinished for needed, _ in step.needs.values())
                ]
                for step in ready[: at_once - len(running)]:
                    pending.remove(step)
                    running[pool.submit(run, step, halt)] = step
                # A wait with no limit misses Ctrl-C on Windows, and a signal to another thread.
                for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    del running[future]
                    future.result()
        finally:
            halt.call()
