"""One page with no script and no outside file. It opens on the bugs, and each has a timeline."""

import functools
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import markupsafe

from ..core.timeline import CONSUMER, Mark, MarkType
from ..files.bug import Bug
from ..files.report import Report
from ..findings import Verdict
from . import bugs, loaders
from .stacks import split_idle
from .text import escape

if TYPE_CHECKING:
    import jinja2

_LEFT, _WIDTH, _TOP, _LANE = 190, 900, 22, 30
_CHARACTER = 6.7


@dataclass(frozen=True)
class _Shape:
    mark: Mark
    x: float
    y: float
    width: float

    def fitted(self, text: str) -> str:
        room = int((self.width - 6) / _CHARACTER)
        return text if len(text) <= room else text[: room - 1] + "…" if room > 4 else ""


class _Chart:
    """Reads take microseconds and a hang takes seconds, so each gap is drawn by its logarithm."""

    left, width = _LEFT, _LEFT + _WIDTH + 10

    def __init__(self, bug: Bug) -> None:
        marks = bug.timeline
        names = sorted({mark.lane for mark in marks} - {CONSUMER})
        lanes = ["steps", CONSUMER, *names]
        self.lanes = {name: _TOP + row * _LANE for row, name in enumerate(lanes)}
        self.height = _TOP + len(lanes) * _LANE
        x = self._positions(marks)
        self.shapes = [
            _Shape(
                mark,
                x[mark.start],
                self.lanes["steps" if mark.what is MarkType.STEP else mark.lane],
                max(1.5, round(x[mark.end] - x[mark.start], 1)),
            )
            for mark in marks
        ]
        self.times: list[tuple[float, float]] = []
        for time in sorted(
            {
                each
                for mark in marks
                if mark.what is MarkType.STEP
                for each in (mark.start, mark.end)
            }
        ):
            if not self.times or x[time] - self.times[-1][0] > 55:
                self.times.append((x[time], time))

    @staticmethod
    def _positions(marks: list[Mark]) -> dict[float, float]:
        times = sorted({time for mark in marks for time in (mark.start, mark.end)})
        gaps = [math.log1p((b - a) / 0.0005) for a, b in itertools.pairwise(times)]
        stuck = {mark.end for mark in marks if mark.what in (MarkType.STUCK, MarkType.SEEN)}
        if stuck and gaps:
            gaps[times.index(max(stuck)) - 1] = 0.6 * sum(gaps)  # The line of source needs room.
        total, offsets = sum(gaps) or 1, itertools.accumulate(gaps, initial=0.0)
        positions = (round(_LEFT + _WIDTH * each / total, 1) for each in offsets)
        return dict(zip(times, positions, strict=False))


def _as_text(value: object) -> object:
    is_plain = isinstance(value, str) and not isinstance(value, markupsafe.Markup)
    return escape(str(value)) if is_plain else value


@functools.cache
def _template() -> "jinja2.Template":
    import jinja2  # Most commands write no page, and a watched job waits for our imports.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("page.html.jinja")


def as_html(report: Report) -> str:
    return _template().render(
        report=report,
        unchecked=[
            e.result for e in report.with_verdict(Verdict.INCONCLUSIVE, Verdict.UNSUPPORTED)
        ],
        notes=report.notes,
        loaders=report.loaders,
        chart=_Chart,
        about=loaders,
        say=bugs,
        split_idle=split_idle,
    )
