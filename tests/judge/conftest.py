import pytest

from loaderguard import Contract
from loaderguard.judge.capabilities import Capabilities
from loaderguard.judge.history import History
from loaderguard.protocol.events import LOADING, Loaded, Started, StepBegan
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, Exit, Step

CONSUMER = 1


@pytest.fixture
def history():
    """history(step, event, "printed text", step, ...) is a run that went just so.

    The dataset has six samples and a batch two. An event is the consumer's unless it has a pid.
    With a status, the program gets to its exit.
    """

    def make(*items, options=None, dataset=None, contract=None, can=None, status=0, **facts):
        steps = [each for each in items if isinstance(each, Step)]
        scenario = Scenario(
            "literal",
            steps,
            Options(**{"batch_size": 2, **(options or {})}),
            Dataset(**{"length": 6, **(dataset or {})}),
        )
        kinds = [scenario.dataset.kind, *facts.pop("other_kinds", ())]
        supported = {kind: ["batch_size", "num_workers"] for kind in kinds}
        capabilities = Capabilities(Contract(**contract or {}), supported, **can or {})
        made = History(scenario, capabilities, status=status, **facts)
        ending = [Exit()] if status == 0 and not scenario.has(Exit) else []
        start = [Started(0, "/python", "3"), Loaded(supported, False, {}, {}, {}), Build()]
        number = LOADING
        for time, item in enumerate([*start, *items, *ending]):
            if isinstance(item, Step):
                number += 1
                item = StepBegan(number)
            if isinstance(item, str):
                made.output[number] = made.output.get(number, "") + item
            else:
                made.events.append(item.at(step=number, time=time, pid=item.pid or CONSUMER))
        return made

    return make


@pytest.fixture
def found(history):
    """found(checker, ...) gives the rule and the step of each finding in that history."""

    def check(checker, *items, **settings):
        return [(each.rule, each.step) for each in checker(history(*items, **settings))]

    return check
