"""The results as one page that needs no other file."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jinja2

from mtpfarm.pipeline.bench import results as measured
from mtpfarm.pipeline.bench.results import DRAFT_LENGTHS, Figure, Results, Setting

_LEFT, _TOP, _WIDTH, _HEIGHT = 52, 10, 360, 200


@dataclass(frozen=True)
class _Bar:
    build: int
    x: float
    width: float
    top: float
    low: float
    high: float
    title: str
    recommended: bool


@dataclass(frozen=True)
class _Chart:
    title: str
    bars: list[_Bar]
    grid: dict[str, float]
    """The height of each line, by its label."""
    columns: dict[str, float]


def _chart(results: Results, title: str, figure_of: Callable[[Setting], Figure]) -> _Chart:
    """Its axis starts at zero, so that a small gain looks small."""
    highest = max(figure_of(s).high for build in results.builds for s in build.settings)
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= highest)
    lines = math.ceil(highest / step)
    column = _WIDTH / len(DRAFT_LENGTHS)
    width = column * 0.76 / len(results.builds)

    def height(value: float) -> float:
        return round(_TOP + _HEIGHT * (1 - max(value, 0) / (lines * step)), 1)

    bars = [
        _Bar(
            build=number,
            x=round(_LEFT + column * (setting.draft_length + 0.12) + width * number, 1),
            width=round(width - 1, 1),
            top=height(figure.mean),
            low=height(figure.low),
            high=height(figure.high),
            title=f"{build.path}, {setting.label}: {figure} tokens/s",
            recommended=setting.draft_length == build.recommended,
        )
        for number, build in enumerate(results.builds)
        for setting in build.settings
        for figure in [figure_of(setting)]
    ]
    grid = {f"{line * step:,g}": height(line * step) for line in range(lines + 1)}
    columns = {measured.label(n): round(_LEFT + column * (n + 0.5), 1) for n in DRAFT_LENGTHS}
    return _Chart(title, bars, grid, columns)


def render(results: Results, command: str | None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html.j2").render(
        results=results,
        command=command,
        measured=measured,
        charts=[
            _chart(results, "Generation", lambda setting: setting.generation),
            _chart(results, "Prompt processing", lambda setting: setting.prompt),
        ],
        left=_LEFT,
        right=_LEFT + _WIDTH,
        floor=_TOP + _HEIGHT,
    )
