"""Tries a target once, so that one that cannot be used is never blamed for a regression."""

from dataclasses import replace

from .. import steps
from ..contract import Contract
from ..core.errors import TargetError
from ..core.stacks import Stack, place_of
from ..datasets import dataset_kinds
from ..judge import history as seen
from ..judge.capabilities import Capabilities
from ..judge.checkers.ending import describe_status
from ..judge.history import History
from ..judge.refusal import refusal_in
from ..scenario import Dataset, Options, Scenario
from ..subject import events
from ..targets import Target
from .runner import Runner
from .supervisor import Mode
from .template import learn_imports


def preflight(target: Target, runner: Runner) -> Capabilities:
    """It leaves the runner's template warm. A TargetError has a message for the user."""
    capabilities = _load(target, runner)
    runner.preload(capabilities.frameworks)
    return _Trials(target, capabilities, runner).capabilities()


def _load(target: Target, runner: Runner) -> Capabilities:
    history = runner.play(Scenario("load", []), Capabilities(), Mode.STOP_BEFORE_EXIT)
    if failure := history.first(events.LoadFailed):
        cause = _describe_error(history, failure.error)
        if failure.error.type == "ModuleNotFoundError":
            cause += f". Install it for {target.python}, or name another interpreter with --python."
        raise TargetError(failure.advice or f"importing {target.name} raised {cause}")
    started, loaded = history.first(events.Started), history.first(events.Loaded)
    if started is None or loaded is None:
        raise TargetError(f"importing {target.name} {_describe_failure(history)}")
    if not loaded.supported:
        raise TargetError(f"the adapter of {target.name} supports no kind of dataset")
    if history.has(seen.Observation) and not _misbehaved(history):
        raise TargetError(f"calling {target.name} {_describe_failure(history)}")
    return Capabilities(
        Contract(**loaded.contract),
        loaded.supported,
        python=started.python,
        frameworks=loaded.frameworks,
        not_installed=loaded.not_installed,
        has_tensors=loaded.has_tensors,
        own_adapter=loaded.own_adapter,
        caveat=history.caveat,
        why_no_clock=runner.why_no_clock,
    )


class _Trials:
    def __init__(self, target: Target, declared: Capabilities, runner: Runner) -> None:
        self._name = target.name
        self._declared = declared
        self._runner = runner
        self._kind = next(iter(declared.supported))
        self._played: list[History] = []

    def capabilities(self) -> Capabilities:
        counts = [0]
        if "num_workers" in self._declared.supported[self._kind]:
            counts = [2] if dataset_kinds()[self._kind].needs_workers else [0, 2]
        first_try = None
        for structure in ("dict", "tuple", "array"):
            trials = {count: self._first_batch(structure, count) for count in counts}
            first_try = first_try or trials
            if any(map(_is_usable, trials.values())):
                return self._from(structure, trials)
            if not any(each.has(events.Raised, events.Batch) for each in trials.values()):
                break  # The loader is stuck or silent, so another structure will not help.
        assert first_try is not None
        tried = sorted(first_try.values(), key=lambda history: refusal_in(history) is not None)
        raise TargetError(self._complaint(tried[0]))

    def _first_batch(self, structure: str, workers: int) -> History:
        dataset = Dataset(400, self._kind, structure)
        scenario = Scenario(
            "preflight", [steps.Iter(), steps.Next()], Options(num_workers=workers), dataset
        )
        self._played.append(self._runner.play(scenario, self._declared, Mode.STOP_BEFORE_EXIT))
        return self._played[-1]

    def _from(self, structure: str, trials: dict[int, History]) -> Capabilities:
        refusals = {count: refusal_in(history) for count, history in trials.items()}
        for count, history in trials.items():
            if not (history.has(events.Built) or refusals[count] or _misbehaved(history)):
                raise TargetError(self._complaint(history))
        workers, usable = next(item for item in trials.items() if _is_usable(item[1]))
        nests = structure == "dict" and _is_usable(self._first_batch("nested", workers))
        reads = [
            (history, read) for history in trials.values() for read in history.all(events.Read)
        ]
        built = usable.first(events.Built) or events.Built([], False, {})
        return replace(
            self._declared,
            structures=[structure, "nested", "subclass"] if nests else [structure],
            methods=built.methods,
            rebuilt_each_epoch=built.rebuilt_each_epoch,
            required=built.required,
            closable_iterators=any(each.closable for each in usable.all(events.Iterating)),
            has_workers=any(
                h.is_in_background(r) for h, r in reads if h.scenario.options.num_workers
            ),
            worker_processes=any(history.is_in_a_child(read) for history, read in reads),
            refuses_no_workers=refusals.get(0),
            refuses_workers=refusals.get(2),
            imports=learn_imports(
                self._runner, self._played, [*filter(_is_usable, trials.values())][-1]
            ),
        )

    def _complaint(self, history: History) -> str:
        given = history.scenario.options.arguments(self._declared.supported[self._kind])
        call = f"{self._name}({', '.join(['dataset', *(f'{k}={v}' for k, v in given.items())])})"
        if batch := history.first(events.Batch):
            return (
                f"no sample id can be found in the batches of {call}; the first is {batch.shown}. "
                "A batch must hold the dataset's samples, as a list or collated."
            )
        doing = "asking for the first batch of" if history.has(events.Built) else "calling"
        if error := history.first(events.Raised):
            return f"{doing} {call} raised {_describe_error(history, error)}"
        return f"{doing} {call} {_describe_failure(history)}"


def _is_usable(history: History) -> bool:
    """An epoch that ends too soon, or a loader that misbehaves, is for the regressions to judge."""
    if batch := history.first(events.Batch):
        return batch.shown is None
    return history.has(events.EndOfEpoch) or _misbehaved(history)


def _misbehaved(history: History) -> bool:
    crashed = (history.status or 0) < 0 and not history.has(events.Raised)
    return crashed or history.has(
        events.DescriptorsClosed, seen.PassedOutputLimit, seen.PassedMemoryLimit
    )


def _describe_error(history: History, error: events.Raised) -> str:
    return error.message + _where([history.stack_of(error)])


def _where(stacks: list[Stack]) -> str:
    place = place_of(stacks)
    return f" (at {place})" if place else ""


def _describe_failure(history: History) -> str:
    if observations := list(history.all(seen.Observation)):
        verbs = {
            seen.PassedOutputLimit: "floods its output",
            seen.PassedMemoryLimit: "outgrows --memory-cap",
        }
        return verbs.get(type(observations[-1]), "hangs") + _where(observations[-1].stacks)
    if history.status is not None:
        said = history.printed().strip().splitlines()[:1]
        return ": ".join([f"ended the program, which {describe_status(history.status)}", *said])
    return "gave " + "; ".join(each.reason for each in history.all(seen.GaveUp))
