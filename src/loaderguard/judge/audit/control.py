"""Compares a run with workers to the control run, which has none.

A dataset may seed or repeat its samples on purpose. It then does so in the control run too, so
only a difference that the workers bring is a fault.
"""

from collections import Counter
from collections.abc import Iterator

from ...findings import Rule
from .contents import REOPEN
from .coverage import SPLIT_BY_WORKER
from .epochs import has_the_same_order
from .experiments import Run
from .job import Epoch
from .outcomes import Outcome, Unchecked, bug_if, fault
from .overlap import evenly
from .samples import Samples, agreement, common_fields, repeats_in

_LEAST_VALUES = 8


def fixed_fields(control: Run) -> list[str]:
    """The fields that depend on no random draw."""
    first, last = control.epochs[0], control.epochs[-1]
    a, b = evenly([first.samples, last.samples])
    if not first.setup.is_stream:
        return [name for name, share in agreement(a, b)[1].items() if share == 1]
    return [n for n in common_fields([a, b]) if Counter(a.fields[n]) == Counter(b.fields[n])]


def repeats_by_design(control: Run) -> bool:
    head = control.epochs[0].head
    return repeats_in(head.identities()) > len(head) / 4


def counts(control: Run, run: Run) -> Iterator[Outcome]:
    """Do the workers, between them, give each sample as often as no workers do?"""
    for wanted, got in zip(control.epochs, run.epochs, strict=False):
        if not (wanted.is_complete and got.is_complete):
            yield Unchecked(
                f"only the first {got.progress.batches} batches of an epoch were read, so a lost "
                "sample or a rare repeat would not show"
            )
            return
        repeated, lost = _difference(wanted, got, fixed_fields(control)) or (0, 0)
        if repeated or lost:
            how = " and ".join(word for word, n in (("repeated", repeated), ("lost", lost)) if n)
            is_stream = got.setup.is_stream and got.setup.has_readers
            yield fault(
                Rule.REPEATED if repeated else Rule.SHORT_EPOCH,
                got,
                f"samples are {how} {run.label}"
                + (", as the stream is not split properly by worker" if is_stream else ""),
                f"{wanted.sample_count:,} samples, as {control.label}",
                f"{got.sample_count:,} samples: {repeated:,} repeated, {lost:,} lost",
                SPLIT_BY_WORKER
                if is_stream
                else "Give each index to one worker, with the remainder.",
                at=got.setup.reads_at,
            )
            return
        if wanted.sample_count != got.sample_count:
            yield Unchecked(
                f"an epoch has {wanted.sample_count:,} samples {control.label} and "
                f"{got.sample_count:,} {run.label}, but they cannot be matched one by one"
            )
            return


def _difference(wanted: Epoch, got: Epoch, fixed: list[str]) -> tuple[int, int] | None:
    """Samples that are truly equal are counted, so they are no repeats."""
    if not wanted.setup.is_stream or not fixed or not set(fixed) <= got.samples.fields.keys():
        return None
    a, b = evenly([wanted.samples, got.samples])
    expected, received = Counter(a.identities(fixed)), Counter(b.identities(fixed))
    # Workers that pack or batch their own shares make samples that no workers do not.
    if received.keys() - expected.keys() or (a.level and fixed != list(a.fields)):
        return None
    workers, setup = max(1, got.setup.workers), got.setup
    repeated, lost = (
        a.estimate((received - expected).total()),
        a.estimate((expected - received).total()),
    )
    if repeated < workers and not got.sample_count % workers and not lost:
        repeated = 0  # The shares are padded to one length.
    size = max(Counter(b.batches).values(), default=1)
    may_drop = setup.drop_last or (
        not setup.has_readers and got.sample_count == size * got.progress.batches
    )
    return repeated, 0 if may_drop and lost <= workers * (size - 1) else lost


def contents(control: Run, run: Run) -> Iterator[Outcome]:
    """A sample may depend on its worker by design, but it may not hold another's data."""
    wanted, got, fixed = control.epochs[0], run.epochs[0], fixed_fields(control)
    if wanted.setup.is_stream:
        if not (wanted.is_complete and got.is_complete):
            yield Unchecked(
                "a stream's samples have no index, so only a whole epoch can be compared"
            )
        return
    a, b = wanted.samples, got.samples
    common = [key for key in b.place_of if key in a.place_of]
    if not fixed or not common:
        yield Unchecked("no part of a sample is the same from read to read, so none was compared")
    for name in (name for name in fixed if name in b.fields):
        usual = {key: a.fields[name][at] for key, at in a.place_of.items()}
        wrong = [key for key in common if b.fields[name][b.place_of[key]] != usual[key]]
        if wrong:
            known = set(usual.values())
            misplaced = sum(b.fields[name][b.place_of[key]] in known for key in wrong)
            is_anothers = misplaced > len(wrong) / 2 and len(known) == len(usual)
            finding = fault(
                Rule.DAMAGED,
                got,
                f"samples differ {run.label}"
                + (": some hold another's data" if is_anothers else ""),
                f"the same samples as {control.label}",
                f"{len(wrong):,} of {len(common):,} differ, such as "
                f"{got.setup.dataset}[{wrong[0]}]{name}",
                f"{REOPEN} The same goes for a connection.",
                at=got.setup.reads_at,
            )
            yield bug_if(is_anothers, finding)
            return


def draws(control: Run, run: Run) -> Iterator[Outcome]:
    """A generator that the agent cannot find, such as one in native code, shows in the samples."""
    if len(control.epochs) < 2 or len(run.epochs) < 2:
        return
    usual, got = ([epoch.samples for epoch in own.epochs[:2]] for own in (control, run))
    later = run.epochs[1]
    is_comparable = (
        all(e.is_complete for e in control.epochs) or not control.epochs[0].setup.is_stream
    )
    if not is_comparable:  # With no workers, a stream that was cut short may simply carry on.
        return
    for name in common_fields([*usual, *got]):
        if (
            _repeated(usual, name) < 0.05
            and _repeated(got, name) > 0.5
            and _is_random(usual, name, control)
        ):
            yield fault(
                Rule.DRAWS,
                later,
                f"the random values of sample{name} repeat from epoch to epoch {run.label}",
                f"new values in each epoch, as {control.label}",
                "those of the first epoch",
                "Each worker starts each epoch with a copy of the dataset's state. Seed its "
                "generator anew in a worker_init_fn, from get_worker_info().seed % 2**32.",
                at=later.setup.reads_at,
                subject=name,
            )
            return
    heads = [[epoch.head for epoch in own.epochs[:2]] for own in (control, run)]
    is_reordered = (
        Counter(usual[0].keys) == Counter(usual[1].keys) and usual[0].keys != usual[1].keys
    )
    if is_reordered and has_the_same_order(*heads[1]):
        yield fault(
            Rule.RESHUFFLE,
            later,
            f"every epoch has the same order {run.label}",
            f"a new order, as {control.label}",
            "the order of the first epoch",
            "What a worker changes in its copy of the dataset is lost. Count the epochs in the "
            "main process, and set that number before each epoch.",
            at=later.setup.reads_at,
        )


def _is_random(usual: list[Samples], name: str, control: Run) -> bool:
    """Two parts of a shuffled epoch differ too, so the same index must have given other values."""
    return control.epochs[0].setup.is_stream or agreement(*usual)[1].get(name, 1) < 0.5


def _repeated(epochs: list[Samples], name: str) -> float:
    """The share of the second epoch's values that the first had too. It is NaN if they are few."""
    first, second = ({*samples.fields[name]} for samples in epochs)
    least = min(len(first), len(second))
    return len(first & second) / least if least >= _LEAST_VALUES else float("nan")


def shares(whole: Run, ranks: Run) -> Iterator[Outcome]:
    """Do the ranks' shares add up to what one rank reads alone?"""
    assert ranks.loader is not None
    epochs, one = [share.epochs[0] for share in ranks.loader.shares], whole.epochs[0]
    if not all(epoch.is_complete for epoch in (one, *epochs)):
        yield Unchecked(
            "the ranks' shares could not be matched with a whole epoch, so a loss may hide"
        )
        return
    total = sum(epoch.sample_count for epoch in epochs)
    slack = len(epochs) * max(1, one.setup.workers) * (one.setup.batch_size or 1)
    if one.sample_count - total >= min(slack, one.sample_count / 2):
        yield fault(
            Rule.RANKS,
            epochs[0],
            f"samples are lost over {len(epochs)} ranks, as the data is not split properly by rank",
            f"{one.sample_count:,} samples, as one rank has alone",
            f"{total:,}",
            "Take each rank's share in one place only, and with the remainder.",
        )
