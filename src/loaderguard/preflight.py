"""Tries a target once, so that one that cannot be used is never blamed for a regression."""

import re
from dataclasses import replace

from . import steps
from .capabilities import Capabilities
from .checkers.ending import spell_status
from .contract import Contract
from .history import Event, History
from .scenario import Dataset, Options, Scenario
from .stacks import Stack, place_of
from .supervisor import Manner, Supervisor
from .targets import Target, TargetError

_REFUSALS = ("ValueError", "AssertionError", "NotImplementedError")
_WORKER_COUNT = re.compile(r"[a-z]_workers\b|\bworkers\b|\b(an?|one|1) worker\b", re.IGNORECASE)


def preflight(target: Target, supervisor: Supervisor) -> Capabilities:
    """Leaves the supervisor's template warm. Raises TargetError with a message for the user."""
    found = _load(target, supervisor)
    supervisor.preload(found.frameworks)
    return _Trials(target, found, supervisor).capabilities()


def _load(target: Target, supervisor: Supervisor) -> Capabilities:
    history = supervisor.play(Scenario("load", []), Contract(), Manner.UP_TO_THE_EXIT)
    if failure := history.first("load-failed"):
        cause = _described(history, failure)
        if failure["type"] == "ModuleNotFoundError":
            cause += f". Install it for {target.python}, or name another interpreter with --python."
        raise TargetError(failure["advice"] or f"importing {target.name} raised {cause}")
    started, loaded = history.first("started"), history.first("loaded")
    if started is None or loaded is None:
        raise TargetError(f"importing {target.name} {_mishap(history)}")
    if not loaded["supported"]:
        raise TargetError(f"the adapter of {target.name} supports no kind of dataset")
    if history.sightings and not _ran_wild(history):
        raise TargetError(f"calling {target.name} {_mishap(history)}")
    contract = Contract(**loaded["contract"])
    return Capabilities(
        contract,
        loaded["supported"],
        python=started["python"],
        frameworks=loaded["frameworks"],
        not_installed=loaded["not_installed"],
        own_adapter=loaded["own_adapter"],
        caveat=history.caveat,
    )


class _Trials:
    def __init__(self, target: Target, found: Capabilities, supervisor: Supervisor) -> None:
        self._name = target.name
        self._found = found
        self._supervisor = supervisor
        self._kind = next(iter(found.supported))

    def capabilities(self) -> Capabilities:
        counts = [0]
        if "num_workers" in self._found.supported[self._kind]:
            counts = [2] if self._kind in ("chunks", "shards") else [0, 2]
        first_try = None
        for structure in ("dict", "tuple", "array"):
            trials = {count: self._first_batch(structure, count) for count in counts}
            first_try = first_try or trials
            if any(map(_is_usable, trials.values())):
                return self._from(structure, trials)
            if not any(history.first("error", "batch") for history in trials.values()):
                break  # stuck or silent: another structure will not help
        assert first_try is not None
        tried = sorted(first_try.values(), key=lambda history: _refusal(history) is not None)
        raise TargetError(self._complaint(tried[0]))

    def _first_batch(self, structure: str, workers: int) -> History:
        dataset = Dataset(400, self._kind, structure)
        scenario = Scenario(
            "preflight", [steps.Iter(), steps.Next()], Options(num_workers=workers), dataset
        )
        return self._supervisor.play(scenario, self._found.contract, Manner.UP_TO_THE_EXIT)

    def _from(self, structure: str, trials: dict[int, History]) -> Capabilities:
        refusals = {count: _refusal(history) for count, history in trials.items()}
        for count, history in trials.items():
            if not (history.first("built") or refusals[count] or _ran_wild(history)):
                raise TargetError(self._complaint(history))
        workers, usable = next(item for item in trials.items() if _is_usable(item[1]))
        nests = structure == "dict" and _is_usable(self._first_batch("nested", workers))
        return replace(
            self._found,
            structures=[structure, "nested"] if nests else [structure],
            **next((each.data for each in usable.of_kind("built")), {}),
            closable_iterators=any(each["closable"] for each in usable.of_kind("iterating")),
            worker_processes=any(map(_reads_in_another_process, trials.values())),
            refuses_no_workers=refusals.get(0),
            refuses_workers=refusals.get(2),
        )

    def _complaint(self, history: History) -> str:
        given = history.scenario.options.arguments(self._found.supported[self._kind])
        call = f"{self._name}({', '.join(['dataset', *(f'{k}={v}' for k, v in given.items())])})"
        if batch := history.first("batch"):
            return (
                f"no sample id can be found in the batches of {call}; "
                f"the first is {batch['shown']}. "
                "A batch must hold the dataset's samples, as a list or collated."
            )
        doing = "asking for the first batch of" if history.first("built") else "calling"
        if error := history.first("error"):
            return f"{doing} {call} raised {_described(history, error)}"
        return f"{doing} {call} {_mishap(history)}"


def _is_usable(history: History) -> bool:
    """An epoch that ends too soon, or a loader that runs wild, is for the regressions to judge."""
    if event := history.first("batch", "end-of-epoch"):
        return "shown" not in event.data
    return _ran_wild(history)


def _ran_wild(history: History) -> bool:
    crashed = (history.status or 0) < 0 and not history.first("error")
    return bool(crashed or history.first("descriptors-closed") or _excess(history))


def _excess(history: History) -> str | None:
    said = {"flood": "floods its output", "glut": "outgrows --memory-cap"}
    return next((said[each.what] for each in history.sightings if each.what in said), None)


def _reads_in_another_process(history: History) -> bool:
    return len({event.pid for event in history.of_kind("started", "read")}) > 1


def _refusal(history: History) -> str | None:
    """Saying no to a number of workers, as `ThreadPoolExecutor(0)` does, is not a fault."""
    error = history.first("error")
    if error is None or error["type"] not in _REFUSALS:
        return None
    message = str(error["message"])
    if history.first("read") or "Traceback (most" in message:  # from a worker that had started
        return None
    sources = [frame.source for frame in history.stack_of(error).frames if frame.owner != "harness"]
    return message if _WORKER_COUNT.search(" ".join([message, *sources])) else None


def _described(history: History, error: Event) -> str:
    return str(error["message"]) + _where([history.stack_of(error)])


def _where(stacks: list[Stack]) -> str:
    place = place_of(stacks)
    return f" (at {place})" if place else ""


def _mishap(history: History) -> str:
    if history.sightings:
        return (_excess(history) or "hangs") + _where(history.sightings[-1].stacks)
    if history.status is not None:
        said = history.output.decode(errors="replace").strip().splitlines()[:1]
        return ": ".join([f"ended the program, which {spell_status(history.status)}", *said])
    return f"gave {history.doubt}"
