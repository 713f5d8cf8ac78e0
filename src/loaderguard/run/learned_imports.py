"""Chooses what a target's fork server imports, beyond the frameworks known to fork well."""

from collections.abc import Sequence

from .. import steps
from ..core.errors import TargetError
from ..judge import history as seen
from ..judge.history import History
from ..judge.verdict import judge
from ..protocol import events
from ..scenario import Scenario
from .executor import Executor
from .fork_server import UnfitImportError
from .supervisor import Mode

_SLOW_SECONDS = 0.2
"""Quicker imports are left to each subject, which is closer to a user's program."""
_COMPARED = (
    *(events.Loaded, events.Built, events.Iterating, events.Batch, events.EndOfEpoch),
    *(events.Raised, events.DescriptorsClosed, seen.Observation, seen.GaveUp),
)


def learn_imports(executor: Executor, checks: Sequence[History], usable: History) -> list[str]:
    """The slow imports of the capability checks, in order. The fork server then has them.

    There are none if the checks, or a whole exit after `usable`, go differently with them.
    """
    imported: dict[str, events.Imported] = {}
    for event in (event for check in checks for event in check.all(events.Imported)):
        imported.setdefault(event.module, event)
    if executor.is_fresh or sum(event.seconds for event in imported.values()) < _SLOW_SECONDS:
        return []
    first = usable.scenario
    # The wait keeps a race between the exit and the prefetch out of the comparison.
    listed = [*first.steps, steps.Fill(), steps.Exit()]
    ending = Scenario("exit", listed, first.options, first.dataset)
    expected = _outcome(executor.run(ending, usable.capabilities, Mode.FULL), whole=True)
    modules = _fit_modules(executor, imported)
    # The exit comes first, so that the checks meet whatever its hooks have removed.
    if modules and (
        _outcome(executor.run(ending, usable.capabilities, Mode.FULL), whole=True) != expected
        or any(_outcome(_again(executor, history)) != _outcome(history) for history in checks)
    ):
        modules = []
    executor.preload_also(modules)
    return modules


def _fit_modules(executor: Executor, imported: dict[str, events.Imported]) -> list[str]:
    """An unfit module gives way to those that it imports, such as the library under a target.

    What follows it is left out too, because the order of imports can decide an exit bug.
    """
    modules = list(imported)
    while modules:
        try:
            executor.preload_also(modules)
            executor.start()
        except UnfitImportError as error:
            parts = imported[error.module].parts if error.module in imported else []
            before = modules[: modules.index(error.module)]
            modules = before + [part for part in parts if part not in imported]
        except TargetError:  # An import has ended the fork server.
            return []
        else:
            break
    return modules


def _again(executor: Executor, check: History) -> History:
    return executor.run(check.scenario, check.capabilities, Mode.STOP_BEFORE_EXIT)


def _outcome(history: History, *, whole: bool = False) -> list[object]:
    """All that a fair comparison can rest on: the rest depends on how threads are scheduled."""
    happened = [
        (event.step, type(event), getattr(event, "type", None))
        for event in history.events
        if isinstance(event, _COMPARED) and (whole or event.step < len(history.program) - 1)
    ]
    return [happened, [finding.kind for finding in judge(history).findings] if whole else []]
