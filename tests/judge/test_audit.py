"""The audit's checkers, on literal histories."""

import pytest

from loaderguard.audit.scenarios import TWO_EPOCHS
from loaderguard.core.details import Clue
from loaderguard.findings import Rule
from loaderguard.judge.audit.contents import check_contents
from loaderguard.judge.audit.coverage import check_coverage, check_second_epoch
from loaderguard.judge.audit.draws import check_draws
from loaderguard.judge.audit.memory import check_copies
from loaderguard.judge.audit.play import Play
from loaderguard.judge.audit.ranks import check_shares, check_steps
from loaderguard.judge.audit.reference import Reference
from loaderguard.judge.doubt import Doubt
from loaderguard.judge.history import History
from loaderguard.protocol.events import EndOfEpoch
from loaderguard.subject.audit.events import (
    Copied,
    Delivered,
    Described,
    HandleUsed,
    SampleRead,
    StreamEnded,
)

ALL, EVEN, ODD = range(32), range(0, 32, 2), range(1, 32, 2)
MIB = 1 << 20
DESCRIBED = Described({}, {"world_size": 1}, 2, None, None, False, False, None, None)
FINISHES = [at for at, step in enumerate(TWO_EPOCHS.program) if step.name == "finish"]


def play(*shares, second=None, indexed=False, ends=True, value=None, draw=None, more=()):
    """Each share is what one worker reads in an epoch, and a batch has four samples.

    value(sample) gives its content, and draw(epoch, worker, position) its random draw.
    """
    events = [DESCRIBED.at(step=0), *(event.at(step=FINISHES[0], pid=10) for event in more)]
    for epoch, (step, read) in enumerate(zip(FINISHES, [shares, second or shares], strict=True)):
        for worker, share in enumerate(read):
            fields = [{"x": str(value(sample) if value else sample)} for sample in share]
            own = [
                SampleRead(
                    str(sample) if indexed else None,
                    fields[position],
                    {"rng": str(draw(epoch, worker, position))} if draw else {},
                )
                for position, sample in enumerate(share)
            ]
            own += [Delivered(fields[start : start + 4]) for start in range(0, len(fields), 4)]
            own += [StreamEnded()] if ends and not indexed else []
            events += [event.at(step=step, pid=10 + worker) for event in own]
        events += [EndOfEpoch().at(step=step)] if ends else []
    return Play(History(TWO_EPOCHS, events=events), len(shares) if len(shares) > 1 else 0)


def reference(**options):
    return Reference(play(ALL, **options), play(ALL, **options))


def said(outcomes):
    return ["doubt" if isinstance(outcome, Doubt) else outcome.rule for outcome in outcomes]


@pytest.mark.parametrize(
    ("trial", "expected"),
    [
        (play(EVEN, ODD), []),
        (play(ALL, ALL), [Rule.REPEATED]),
        (play(EVEN, ODD[:-1]), [Rule.SHORT_EPOCH]),
        (play(EVEN, ODD, second=[EVEN, EVEN]), [Rule.REPEATED]),
        (play(ALL[:11], ALL[11:22], [*ALL[22:], 0]), ["doubt"]),
        (play(EVEN[:8], ODD[:8], ends=False), ["doubt"]),
        (play(ALL[:12], ALL[:12], ends=False), [Rule.REPEATED]),
    ],
    ids=["split", "unsplit", "tail", "later", "padded", "cut-short", "cut-short-and-unsplit"],
)
def test_workers_give_each_sample_once(trial, expected):
    assert said(check_coverage(reference(), trial)) == expected


def test_rows_that_are_truly_equal_are_no_repeats():
    twins = {"value": lambda sample: sample // 2}
    assert said(check_coverage(reference(**twins), play(EVEN, ODD, **twins))) == []


def test_second_epoch_is_not_empty():
    assert said(check_second_epoch(play(ALL))) == []
    (finding,) = check_second_epoch(play(ALL, second=[[]]))
    assert finding.details.clues == [Clue.EMPTY_SECOND_EPOCH]


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda epoch, worker, position: (epoch, worker, position), []),
        (lambda epoch, worker, position: (epoch, position), [Rule.DRAWS]),
        (lambda epoch, worker, position: (worker, position), [Rule.DRAWS]),
    ],
    ids=["sound", "by-worker", "by-epoch"],
)
def test_draws_do_not_repeat(draw, expected):
    alone = reference(indexed=True, draw=lambda *where: where)
    assert said(check_draws(alone, play(EVEN, ODD, indexed=True, draw=draw))) == expected


def test_draws_that_repeat_with_no_workers_too_are_meant():
    fixed = {"indexed": True, "draw": lambda epoch, worker, position: (worker, position)}
    assert said(check_draws(reference(**fixed), play(EVEN, ODD, **fixed))) == []


@pytest.mark.parametrize(
    ("value", "more", "expected"),
    [
        (None, [], []),
        (lambda sample: (sample + 1) % 32, [], [Rule.DAMAGED]),
        (lambda sample: -1 - sample, [HandleUsed("a file", "Data.file")], [Rule.DAMAGED]),
        (lambda sample: -1 - sample, [], ["doubt"]),
    ],
    ids=["same", "another-sample's", "shared-file", "perhaps-by-design"],
)
def test_samples_are_those_of_no_workers(value, more, expected):
    trial = play(EVEN, ODD, indexed=True, value=value, more=more)
    assert said(check_contents(reference(indexed=True), trial)) == expected


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ([EVEN, ODD], []),
        ([ALL, ALL], [Clue.WRONG_SHARES]),
        ([ALL[:8], ALL[8:16]], [Clue.WRONG_SHARES]),
        ([ALL[:12], ALL[12:]], [Clue.UNEQUAL_STEPS]),
    ],
    ids=["split", "unsplit", "cut-twice", "uneven"],
)
def test_ranks_share_the_data_evenly(shares, expected):
    ranks = [play(share) for share in shares]
    found = [*check_steps(ranks), *check_shares(reference(), ranks)]
    assert [clue for finding in found for clue in finding.details.clues] == expected


@pytest.mark.parametrize(("mib", "expected"), [(2, []), (80, [Rule.CENSUS])])
def test_workers_copy_little_of_the_dataset(mib, expected):
    copies = [Copied("Data.rows", 100 * MIB, n * mib * MIB // 16, n * mib, n) for n in (2, 16)]
    assert said(check_copies(play(EVEN, ODD, indexed=True, more=copies))) == expected
