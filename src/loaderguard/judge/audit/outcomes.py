"""What a law can say: a bug, a note on what may be meant, or that it could not be checked."""

from dataclasses import dataclass
from typing import Any

from ...core.stacks import Frame, Stack
from ...findings import Finding, Rule
from .job import Epoch


@dataclass(frozen=True)
class Note:
    finding: Finding


@dataclass(frozen=True)
class Unchecked:
    reason: str


Outcome = Finding | Note | Unchecked


def fault(
    rule: Rule,
    epoch: Epoch,
    title: str,
    expected: str,
    received: str,
    fix: str,
    *,
    at: Frame | None = None,
    **details: Any,
) -> Finding:
    """`at` is the line at fault, if it is known. The loader's own lines follow it."""
    places = [
        ("at", at),
        ("built at", epoch.setup.built_at),
        ("iterated at", epoch.start.driven_at),
    ]
    labels = {frame: label for label, frame in reversed(places) if frame}
    frames = sorted(
        dict.fromkeys(frame for _, frame in places if frame), key=lambda f: f.is_in_a_package
    )
    ordered = [Stack(labels[frame], [frame]) for frame in frames]
    details.setdefault("subject", epoch.setup.dataset)
    return rule.broken(0, title, expected, received, stacks=ordered, advice=fix, **details)


def bug_if(is_certain: object, finding: Finding) -> Outcome:
    return finding if is_certain else Note(finding)


def about(count: int, level: int) -> str:
    """A count of the samples that were recorded, as a count of all."""
    return f"about {count << level:,}" if level else f"{count:,}"
