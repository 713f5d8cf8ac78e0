"""Says why a target could not be used in its preflight, and what to type."""

import re
from collections.abc import Iterator

from ..core.errors import suggestion
from ..core.options import values_if_required
from ..core.stacks import Stack, place_of
from ..judge import history as seen
from ..judge.checkers.ending import describe_status
from ..judge.history import History
from ..protocol import events
from ..protocol.events import ANY_KEYWORD
from ..targets import Target


def complaint_about(history: History, target: Target) -> str:
    overrides, capabilities = target.overrides, history.capabilities
    given = overrides.keywords(history.scenario, capabilities.supported)
    for name, value in values_if_required().items():  # A switch is passed even when it is off.
        if value is False and capabilities.parameters.get(name, "bool") != "bool":
            given.setdefault(name, False)
    arguments = (f"{overrides.renames.get(name, name)}={value!r}" for name, value in given.items())
    call = f"{target.name}({', '.join(['dataset', *arguments])})"
    if batch := history.first(events.Batch):
        return (
            f"no sample id can be found in the batches of {call}; the first is {batch.shown}. "
            "A batch must hold the dataset's samples, as a list or collated."
        )
    doing = "asking for the first batch of" if history.has(events.Built) else "calling"
    if error := history.first(events.Raised):
        advice = "".join(f"\n{advice}" for advice in _advice(error.message, history, target))
        return f"{doing} {call} raised {describe_error(history, error)}{advice}"
    return f"{doing} {call} {describe_failure(history)}"


def _advice(message: str, history: History, target: Target) -> Iterator[str]:
    capabilities = history.capabilities
    parameters = [parameter for parameter in capabilities.parameters if parameter != ANY_KEYWORD]
    if unexpected := re.search(r"unexpected keyword argument '(\w+)'", message):
        others = [parameter for parameter in parameters if parameter != unexpected[1]]
        yield from filter(None, [suggestion(unexpected[1], others).strip()])
    if missing := re.search(r"missing \d+ required .*?: (.*)", message):
        for name in re.findall(r"'(\w+)'", missing[1]):
            hints = (hint for hint in capabilities.hints if hint.endswith(f"={name}"))
            yield f"Try {next(hints, f'--option {name}=VALUE')}"
    is_about_the_dataset = re.search(r"MapProbe|[Ii]terable ?[Dd]ataset|__iter__", message)
    if is_about_the_dataset and not (target.overrides.dataset or target.is_built_in):
        yield "If it takes a dataset that has __iter__ alone, try --dataset iterable"


def describe_error(history: History, error: events.Raised) -> str:
    return error.message + _where([history.stack_of(error)])


def _where(stacks: list[Stack]) -> str:
    place = place_of(stacks)
    return f" (at {place})" if place else ""


def describe_failure(history: History) -> str:
    if observations := list(history.all(seen.Observation)):
        verbs = {
            seen.PassedOutputLimit: "floods its output",
            seen.PassedMemoryLimit: "outgrows --memory-cap",
        }
        return verbs.get(type(observations[-1]), "hangs") + _where(observations[-1].stacks)
    if history.status is not None:
        said = history.printed().strip().splitlines()[:1]
        return ": ".join([f"ended the program, which {describe_status(history.status)}", *said])
    return "gave " + "; ".join(event.reason for event in history.all(seen.GaveUp))
