"""Some scenarios test what many correct loaders do not offer. They need a contract that does."""

from .. import steps
from ..contract import Contract
from ..core.options import UNBATCHED
from ..scenario import Scenario


def missing_promise(scenario: Scenario, contract: Contract) -> str | None:
    dataset = scenario.dataset
    if dataset.attached == "views" and not contract.keeps_views:
        return "its contract does not say that views stay views"
    if dataset.attached == "read-only" and not contract.writable_arrays:
        return "its contract does not say that a read-only array arrives writable"
    if scenario.options.custom == UNBATCHED and not contract.pytorch_sampling:
        return "its contract does not say what a batch_size of None does"
    if dataset.has_finally != "none" and not contract.grace:
        return "its contract has no grace, so a shutdown may kill its workers at once"
    waits = (step.seconds for step in scenario.steps if isinstance(step, steps.Hold | steps.Pause))
    if dataset.has_finally == "read" and contract.grace <= (seconds := sum(waits)):
        return f"its contract does not give a read over {seconds:g} s of grace at a shutdown"
    return None
