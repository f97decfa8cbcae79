"""The task that tells the release workflow its jobs."""

import json as json_format
import re
from functools import partial

from invoke import Context

from mtpfarm.cli import github_actions
from mtpfarm.cli.flags import open_farm
from mtpfarm.cli.task import task


def names_in(typed: str) -> list[str]:
    """Of a list with commas or spaces, as a repository variable holds one."""
    return re.findall(r"[^\s,]+", typed)


@task(tag="Plan the pin that has this tag.")
def plan(
    _: Context,
    pin: str | None = None,
    tag: str | None = None,
    gpu_runners: str = "",
    unchecked: str = "",
    json: bool = False,
    matrix: str | None = None,
) -> None:
    """Show the jobs of a release, and their runners.

    Under GitHub Actions, the JSON is also the step's output `plan`.

    Example: mtpfarm plan --gpu-runners gpu-nvidia --unchecked cuda-13
    """
    from mtpfarm.cli import tables
    from mtpfarm.release import planning

    farm = open_farm(matrix)
    jobs = planning.jobs(
        farm.project,
        planning.pin_named(farm.project, pin, tag),
        names_in(gpu_runners),
        partial(planning.is_in_a_remote_cache, farm),
        unchecked=names_in(unchecked),
    )
    for name, reason in jobs.left_out.items():
        farm.reporter.note(f"left out, as it is optional: {name}. {reason}")
    github_actions.set_output("plan", jobs.as_json())
    if json:
        print(json_format.dumps(jobs.as_json(), indent=2))
        return
    print(jobs.tag)
    rows = [
        *(
            ("shard" if job.shard else "shared", job.id, job.runner, job.required)
            for job in jobs.shared
        ),
        *(("archive", job.id, job.runner, job.required) for job in jobs.archives),
        *(("image", job.id, job.runner, job.required) for job in jobs.images),
        *(("client", job.platform, job.runner, job.required) for job in jobs.clients),
        *(("device", job.id, job.runner, job.required) for job in jobs.devices),
    ]
    tables.print_table((*row, "required" if required else "optional") for *row, required in rows)


TASKS = (plan,)
