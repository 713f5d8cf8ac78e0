import pytest

from loaderguard.core.stacks import Frame, Stack
from loaderguard.files.legacy.symptoms import Symptoms
from loaderguard.findings import Result, Rule, Verdict
from loaderguard.scenario import Scenario
from loaderguard.steps import Break, Finish, Iter, Next

RESULT = Result("a", Scenario("b", [Iter(), Next(), Finish(), Break()]), Verdict.FAIL)


def of(rule, step=2, function="fill", line=1, **details):
    stacks = [Stack("main", [Frame("/project/mine.py", line, function)])]
    finding = rule.broken(step, "", stacks=stacks, **details)
    return Symptoms.of(finding, RESULT)


def error(message):
    return of(Rule.LOST_MESSAGE, error=f"OSError: {message}")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (of(Rule.DEADLOCK), of(Rule.DEADLINE, step=3, line=9)),
        (of(Rule.SPIN), of(Rule.SPIN, function="put")),
        (of(Rule.DEADLINE, clues=["busy"]), of(Rule.DEADLINE, function="put", clues=["busy"])),
        (
            of(Rule.CENSUS, resources=["threads"]),
            of(Rule.CENSUS, resources=["threads", "MiB of memory"]),
        ),
        (error("workers 17, 18 closed '/tmp/a'"), error("workers 5 closed '/tmp/b'")),
    ],
)
def test_chance_and_edits_change_nothing(one, other):
    assert one == other


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (of(Rule.DEADLOCK), of(Rule.DEADLOCK, function="put")),
        (of(Rule.DEADLOCK), of(Rule.DEADLOCK, step=4)),
        (of(Rule.MIXED), of(Rule.SHORT_EPOCH)),
        (of(Rule.CENSUS, resources=["threads"]), of(Rule.CENSUS, resources=["descriptors"])),
        (of(Rule.DRAWS, subject="numpy"), of(Rule.DRAWS, subject="random")),
        (error("the queue is closed"), error("a worker died")),
    ],
)
def test_another_fault_or_place_differs(one, other):
    assert one != other
