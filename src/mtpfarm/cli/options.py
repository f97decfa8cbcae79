"""From the flags that tasks share to the values that the lower layers take."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from mtpfarm.cli.terminal import Terminal
from mtpfarm.errors import UsageError

if TYPE_CHECKING:
    from mtpfarm.pipeline.farm import Farm


def open_farm(matrix: str | None, base_image: str | None = None) -> "Farm":
    from mtpfarm.matrix.project import Project
    from mtpfarm.pipeline.farm import Farm

    project = Project.load(Path(matrix) if matrix else None)
    return Farm(project.on_base_image(base_image), Terminal())


def job_count(typed: str | None) -> int | None:
    if typed is not None and not re.fullmatch(r"[1-9][0-9]{0,3}", typed):
        raise UsageError(f"--jobs is '{typed}'. Give a whole number from 1 to 9999.")
    return int(typed) if typed else None
