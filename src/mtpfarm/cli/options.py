"""From the flags that tasks share to the values that the lower layers take."""

from pathlib import Path
from typing import TYPE_CHECKING

from mtpfarm.cli.terminal import Terminal

if TYPE_CHECKING:
    from mtpfarm.pipeline.farm import Farm


def open_farm(matrix: str | None, base_image: str | None = None) -> "Farm":
    from mtpfarm.matrix.project import Project
    from mtpfarm.pipeline.farm import Farm

    project = Project.load(Path(matrix) if matrix else None)
    return Farm(project.on_base_image(base_image), Terminal())
