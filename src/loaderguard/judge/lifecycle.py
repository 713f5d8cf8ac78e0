"""The findings about a program's end that a scenario and a user's job have in common."""

from collections.abc import Callable, Sequence

from ..core.details import PrintedError
from ..core.predicates import Measure, NeverPrints, never
from ..core.stacks import Frame, Stack
from ..findings import Finding, Rule
from .observations import Outlived
from .tracebacks import Traceback

SHOWN = 3000
"""A finding shows no more characters of the output than this."""


def orphans(outlived: Outlived, working_folder: str, shared_files: int = 0) -> Finding:
    message = f"{outlived.processes} process(es) outlived the program"
    if shared_files:
        message += f", and {shared_files} shared-memory file(s)"
    finding = Rule.ORPHAN.broken(
        max(0, outlived.step), message, stacks=outlived.stacks, predicate=never(Measure.ORPHANS)
    )
    return finding.located(working_folder)


def shared_memory_left(step: int, files: Sequence[str]) -> Finding:
    message = "shared-memory files outlived the program"
    return Rule.SHARED_MEMORY.broken(
        step,
        message,
        "none left in /dev/shm",
        ", ".join(files[:3]),
        predicate=never(Measure.SHARED_FILES_LEFT, of=files[0]),
    )


def most_telling(printed: Sequence[Traceback]) -> Traceback:
    """A native crash names no line, so a traceback that follows it says more."""
    return min(printed, key=lambda traceback: not traceback.errors)


def printed_in_words(traceback: Traceback) -> str:
    return f"a traceback was printed: {traceback.error[:200]}"


def traceback_printed(
    step: int,
    printed: Sequence[Traceback],
    frame_at: Callable[[str, int, str], Frame],
    errors: Sequence[PrintedError] = (),
) -> Finding:
    first = most_telling(printed)
    frames = [frame_at(*place) for place in reversed(first.frames)]
    has_crashed = any(traceback.is_a_crash for traceback in printed)
    return (Rule.NATIVE_CRASH if has_crashed else Rule.TRACEBACK).broken(
        step,
        printed_in_words(first),
        stacks=[Stack("printed", frames)] if frames else [],
        output="\n".join(traceback.text for traceback in printed)[:SHOWN].rstrip(),
        printed=list(errors),
        predicate=NeverPrints(),
    )
