"""Did a run of `audit FILE:NAME` hang, raise, leak or print a traceback?"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ...core.details import Clue
from ...core.stacks import Stack
from ...findings import Finding, Kind, Rule
from ..checkers.ending import describe_status
from .experiments import Run
from .outcomes import Outcome, Unchecked

_SLOWER_BY = 5
"""A wait is a hang only if it is so many times as long as a batch takes in the control run."""
_ROUNDS = 9


def ending_of(run: Run, control: Run | None, hang_after: float) -> Iterator[Outcome]:
    answer = run.answer
    when = f"{answer.stage}, {run.label}"
    if run.is_too_slow:
        yield Unchecked(
            f"no progress for {hang_after:g} s {when}. If that is only slow, raise --hang-after"
        )
    for finding in run.watched:
        if finding.rule is Rule.DEADLINE and _may_be_slow(run, control, hang_after):
            yield Unchecked(f"{finding.message} ({when}). If that is only slow, raise --hang-after")
        else:
            yield replace(finding, message=f"{finding.message} ({when})")
    if answer.failure is not None:
        yield _error(run, control, when)
    elif run.status and not run.watched and not run.is_too_slow:
        message = f"the program {describe_status(run.status)} {when}"
        yield Rule.EXIT_STATUS.broken(0, message, output=run.last_words, exit_status=run.status)
    if not any(finding.kind is Kind.HANG for finding in run.watched):  # What piled up has hung.
        yield from _leaks(run)


def _may_be_slow(run: Run, control: Run | None, hang_after: float) -> bool:
    if run.answer.stage in ("on break", "on close", "at exit"):
        return False
    if control is None or not control.epochs or not run.answer.is_built:
        return True
    epochs = run.loader.shares[0].epochs if run.loader else []
    if epochs and epochs[0].setup.has_worker_init and not epochs[0].readers:
        return True  # The control run never ran that function.
    marks = [0.0, *(mark.waited for mark in control.epochs[0].marks)]
    batches = [0, *(mark.batches for mark in control.epochs[0].marks)]
    steps = zip(itertools.pairwise(marks), itertools.pairwise(batches), strict=True)
    return hang_after < _SLOWER_BY * max(
        ((b - a) / max(1, n - m) for (a, b), (m, n) in steps), default=0
    )


def _error(run: Run, control: Run | None, when: str) -> Outcome:
    failure = run.answer.failure
    assert failure is not None
    message = f"{failure.summary.partition(':')[0]} is raised {when}"
    usual = control.epochs[0] if control and control.epochs else None
    taken = run.epochs[-1].progress.batches if run.epochs else 0
    if usual is not None and not usual.is_complete and taken >= usual.progress.batches:
        return Unchecked(f"{message}, perhaps by a sample not read before: {failure.summary}")
    stacks = [Stack("raised at", failure.frames)] if failure.frames else []
    return Rule.UNPROVOKED_ERROR.broken(
        0, message, stacks=stacks, output=failure.text, subject=failure.summary.partition(":")[0]
    )


def _leaks(run: Run) -> Iterator[Outcome]:
    """A dataset that the consumer reads may keep its files open."""
    counts = run.answer.counts
    names = [
        name for name in (counts[0] if counts else ()) if run.workers != 0 or name != "descriptors"
    ]
    growing = [
        n
        for n in names
        if len(counts) > 1 and all(b[n] > a[n] for a, b in itertools.pairwise(counts))
    ]
    if growing and len(counts) >= _ROUNDS:
        place = run.answer.defined_at
        yield Rule.CENSUS.broken(
            0,
            f"{' and '.join(growing)} pile up from break to break, {run.label}",
            "as many after each break",
            "; ".join(
                f"{name}: {', '.join(str(count[name]) for count in counts)}" for name in growing
            ),
            stacks=[Stack("built by", [place])] if place else [],
            advice="Stop and join what an epoch has started when its iterator is dropped, in a "
            "finally block or a finalizer.",
            resources=growing,
            clues=[Clue.AFTER_BREAKS],
        )
    elif run.answer.is_done and counts and (growing or len(counts) < 2):
        yield Unchecked("the budget left no time to rule out a leak on break")


def own_failure(run: Run) -> str | None:
    """How the user's code fails by itself, before it could be blamed on workers or a break."""
    answer = run.answer
    if (failure := answer.failure) is not None and not answer.epochs_read:
        if failure.is_advice:
            return failure.summary
        where = f" (at {failure.frames[0]})" if failure.frames else ""
        is_missing = failure.summary.startswith("ModuleNotFoundError")
        advice = ". Name an interpreter that has it with --python." if is_missing else ""
        return f"it raised {failure.summary}{where}, {answer.stage}{advice}"
    if run.status is not None and not (answer.is_built or run.watched or run.is_too_slow):
        last_words = run.last_words.strip().splitlines()[-1:]
        return ": ".join([f"it {describe_status(run.status)}", *last_words])
    return None


def is_the_same_fault(finding: Finding, plain: Finding) -> bool:
    """Whether the framework does this with a plain dataset too. Another leak is no excuse."""
    if finding.rule is Rule.CENSUS:
        return plain.rule is Rule.CENSUS and {*finding.details.resources} <= {
            *plain.details.resources
        }
    if finding.kind is Kind.HANG:
        return plain.kind is Kind.HANG and finding.place == plain.place
    return (finding.rule, finding.details.words) == (plain.rule, plain.details.words)
