"""Is each sample the same under workers as without?

A sample may depend on its worker by design. So a difference is a fault only with a cause: a handle
that the workers share, or a sample that holds what belongs to another.
"""

from collections.abc import Iterator
from dataclasses import replace

from ...findings import Finding, Rule
from ..doubt import Doubt
from .play import Play, counted, repeats_in
from .reference import Reference

_LEAST_PAIRS = 8
REOPEN = (
    "Forked workers share one offset for each open file, and one stream for each connection. "
    "Open it in each worker, on the first read or in a worker_init_fn, or read with os.pread."
)


def check_contents(reference: Reference, trial: Play) -> Iterator[Finding | Doubt]:
    if not trial.epochs[0].indexed_reads:
        yield from _check_stream(reference, trial)
        return
    wanted = reference.by_index
    reads = [each for e in trial.epochs for each in e.indexed_reads if wanted.get(str(each.key))]
    wrong = [each for each in reads if not wanted[str(each.key)].items() <= each.fields.items()]
    if not wrong:
        if trial.handles and (received := _unsteady(reference.play, trial)):
            yield _differing(reference, trial, received)
        elif not reads:
            yield Doubt("no part of a sample is the same from read to read, so none was compared")
        return
    key, fields = str(wrong[0].key), wrong[0].fields
    name = next(name for name, value in wanted[key].items() if fields.get(name) != value)
    received = f"{len(wrong)} of {len(reads)} samples differ, such as {key}{name}"
    values = [each.get(name) for each in wanted.values()]
    owners = {value: key for key, value in zip(wanted, values, strict=True)}
    misplaced = sum(owners.get(each.fields.get(name), each.key) != each.key for each in wrong)
    if trial.handles or (misplaced > len(wrong) / 2 and not repeats_in(values)):
        yield _differing(reference, trial, received)
    else:
        yield Doubt(f"{received} {trial.label}; no shared handle was seen, so it may be by design")


def _unsteady(control: Play, trial: Play) -> str | None:
    """Data that is made anew by each build can still be compared from epoch to epoch."""
    usual, got = map(_read_twice, (control, trial))
    for name in usual[0][0] if len(usual) >= _LEAST_PAIRS else ():
        is_steady = all(a.get(name) == b.get(name) for a, b in usual)
        changed = sum(a.get(name) != b.get(name) for a, b in got)
        if (
            is_steady
            and not repeats_in([a.get(name) for a, _ in usual])
            and changed >= _LEAST_PAIRS
        ):
            return f"sample{name} changes from epoch to epoch in {changed} of {len(got)} samples"
    return None


def _read_twice(play: Play) -> list[tuple[dict[str, str], dict[str, str]]]:
    first, *later = ({each.key: each.fields for each in e.indexed_reads} for e in play.epochs)
    return [(first[key], each[key]) for each in later for key in first if key in each]


def _check_stream(reference: Reference, trial: Play) -> Iterator[Finding | Doubt]:
    wanted, got = reference.first, trial.epochs[0]
    if not reference.is_always_the_same(wanted):
        if trial.handles:
            yield Doubt(f"the workers share {shared_by(trial)}, and no whole epoch was compared")
        elif not wanted.is_whole:
            yield Doubt("a stream's samples have no index, so only a whole epoch can be compared")
        return
    expected, received = (counted(each.samples, reference.fixed) for each in (wanted, got))
    unknown = sum(count for each, count in received.items() if each not in expected)
    lost = (expected - received).total() if got.is_whole else 0
    text = f"{unknown} of {received.total()} samples are new, and {lost} are missing"
    if trial.handles and (unknown or lost):
        yield _differing(reference, trial, text)
    elif unknown:
        yield Doubt(f"{text} {trial.label}; no shared handle was seen, so it may be by design")


def shared_by(trial: Play) -> str:
    return " and ".join(
        each.what + (f" (held in {each.attribute})" if each.attribute else "")
        for each in trial.handles[:3]
    )


def _differing(reference: Reference, trial: Play, received: str) -> Finding:
    cause = f"they share {shared_by(trial)}" if trial.handles else "some hold another's data"
    finding = Rule.DAMAGED.broken(
        0,
        f"samples differ {trial.label}: {cause}",
        f"the same samples as {reference.play.label}",
        received,
        stacks=trial.definition(),
    )
    return replace(finding, advice=REOPEN)
