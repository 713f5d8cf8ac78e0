"""Tries a target once, so that one that cannot be used is never blamed for a regression."""

from dataclasses import replace

from ..contract import Contract
from ..core.errors import TargetError
from ..judge import history as seen
from ..judge.capabilities import Capabilities
from ..judge.features import NO_WORKERS, ONE_SHOT, features_of
from ..judge.hints import method_renames_for, renames_for
from ..judge.history import History
from ..judge.refusal import refusal_in
from ..protocol import events
from ..scenario import Dataset, Scenario
from ..targets import Target
from .capability_checks import FIRST_BATCH, CapabilityChecks, is_stuck, is_usable, misbehaved
from .complaints import complaint_about, describe_error, describe_failure
from .executor import Executor
from .learned_imports import learn_imports
from .supervisor import Mode

_NEEDS_WORKERS = "--contract needs_workers=true"


def preflight(target: Target, executor: Executor) -> Capabilities:
    """Leaves the executor's fork server warm. A TargetError has a message for the user."""
    loaded, declared = _load(target, executor)
    executor.preload(declared.frameworks)
    checks = CapabilityChecks(executor, declared)
    first = _first_batches(target, checks)
    _learn_from(first, target, checks)
    if not any(map(is_usable, first.values())):  # Further checks would only hang again.
        return _with_features(checks.capabilities, loaded, takes_workers=True)
    usable = [*filter(is_usable, first.values())][-1]
    checks.learn(imports=learn_imports(executor, checks.histories, usable))
    _try_own_options(target, checks, usable)
    _check_renamed_methods(target, checks.capabilities)
    checks.find_resets()
    if not (target.is_built_in or declared.own_adapter):
        checks.learn(hints=[*declared.hints, *_hints_from(first, checks.capabilities)])
    if not (target.is_built_in or target.like) and (built := usable.first(events.Built)):
        checks.find_one_shot(built)
    checks.try_saving()
    if not target.is_built_in:
        checks.try_other_kinds()
        checks.try_options()
    if target.overrides.dataset == "iterable" and not (
        target.like or loaded.base or declared.own_adapter or target.is_built_in
    ):
        checks.find_splitter()
    return _with_features(checks.capabilities, loaded)


def _load(target: Target, executor: Executor) -> tuple[events.Loaded, Capabilities]:
    overrides = target.overrides
    dataset = Dataset(kind=overrides.dataset or "map")
    scenario = Scenario("load", [], dataset=dataset)
    history = executor.run(scenario, Capabilities(), Mode.STOP_BEFORE_EXIT)
    if failure := history.first(events.LoadFailed):
        cause = describe_error(history, failure.error)
        if failure.error.type == "ModuleNotFoundError":
            cause += f". Install it for {target.python}, or name another interpreter with --python."
        raise TargetError(failure.advice or f"importing {target.name} raised {cause}")
    started, loaded = history.first(events.Started), history.first(events.Loaded)
    if started is None or loaded is None:
        raise TargetError(f"importing {target.name} {describe_failure(history)}")
    supported = {k: v for k, v in loaded.supported.items() if overrides.dataset in (None, k)}
    if not supported:
        kind = f"{overrides.dataset} dataset" if loaded.supported else "kind of dataset"
        raise TargetError(f"the adapter of {target.name} supports no {kind}")
    if history.has(seen.Observation) and not misbehaved(history):
        raise TargetError(f"calling {target.name} {describe_failure(history)}")
    pins, renames = overrides.pins(loaded.supported), overrides.renames
    taken = [*renames, *renames.values(), *overrides.options]
    is_plain = not (target.is_built_in or loaded.own_adapter)
    contract = overrides.applied_to(Contract(**loaded.contract))
    return loaded, Capabilities(
        contract,
        supported,
        resets="anew" if contract.one_shot else "never",
        refuses_no_workers="its contract says so" if contract.needs_workers else None,
        python=started.python,
        frameworks=loaded.frameworks,
        not_installed=loaded.not_installed,
        has_tensors=loaded.has_tensors,
        own_adapter=loaded.own_adapter,
        caveat=history.caveat,
        why_no_clock=executor.why_no_clock,
        base=loaded.base,
        parameters=loaded.parameters,
        pins=pins,
        varied={name: values for name, values in overrides.options.items() if len(values) > 1},
        hints=renames_for(loaded.parameters, taken) if is_plain else [],
        framework_for_streams=loaded.framework_for_streams,
        has_gloo=loaded.has_gloo,
        has_global_seed=loaded.has_global_seed,
        examples=loaded.examples,
        dependencies=loaded.dependencies,
        presets=loaded.presets,
    )


def _first_batches(target: Target, checks: CapabilityChecks) -> dict[int, History]:
    """A run for each number of workers, with the first sample structure that it can batch."""

    def run(structure: str) -> dict[int, History]:
        dataset, counts = Dataset(400, checks.kind, structure), checks.worker_counts(checks.kind)
        return {count: checks.run(FIRST_BATCH, count, dataset) for count in counts}

    first_try = run("dict")
    built = [event for history in first_try.values() for event in history.all(events.Built)]
    if any("reset" in event.methods for event in built) and not _gave_a_batch(first_try):
        checks.learn(resets="always")
        if _gave_a_batch(with_resets := run("dict")):
            return with_resets
        checks.learn(resets="never")
    for structure in ("dict", "tuple", "array"):
        histories = first_try if structure == "dict" else run(structure)
        if any(map(is_usable, histories.values())):
            return histories
        if not any(map(_may_need_another_structure, histories.values())):
            break
    if any(map(is_stuck, first_try.values())):  # That is a bug, for the regressions to show.
        return first_try
    tried = sorted(first_try.values(), key=lambda history: refusal_in(history) is not None)
    raise TargetError(complaint_about(tried[0], target))


def _may_need_another_structure(history: History) -> bool:
    """A thread that dies of a sample prints its error, and leaves the consumer waiting."""
    return history.has(events.Raised, events.Batch) or "Traceback (most" in history.printed()


def _gave_a_batch(histories: dict[int, History]) -> bool:
    return any(history.has(events.Batch) for history in histories.values())


def _learn_from(first: dict[int, History], target: Target, checks: CapabilityChecks) -> None:
    refusals = {count: refusal_in(history) for count, history in first.items()}
    for count, history in first.items():
        if not (history.has(events.Built) or refusals[count] or misbehaved(history)):
            advice = (
                f"\nIf it needs a worker, add {_NEEDS_WORKERS}" if len(first) > 1 > count else ""
            )
            raise TargetError(complaint_about(history, target) + advice)
    usable = next(filter(is_usable, first.values()), None) or next(filter(is_stuck, first.values()))
    workers = next(count for count, history in first.items() if history is usable)
    structure, nested = usable.scenario.dataset.structure, Dataset(400, checks.kind, "nested")
    nests = structure == "dict" and (
        is_stuck(usable) or is_usable(checks.run(FIRST_BATCH, workers, nested))
    )
    reads = [(history, read) for history in first.values() for read in history.all(events.Read)]
    built = usable.first(events.Built) or events.Built([], False, {})
    checks.learn(
        structures=[structure, "nested", "subclass", "text"] if nests else [structure],
        methods=built.methods,
        rebuilt_each_epoch=built.rebuilt_each_epoch,
        required=built.required,
        is_asynchronous=built.is_asynchronous,
        closable_iterators=any(event.closable for event in usable.all(events.Iterating)),
        has_workers=any(h.is_in_background(r) for h, r in reads if h.scenario.options.num_workers),
        worker_processes=any(history.is_in_a_child(read) for history, read in reads),
        processes_without_workers=any(
            history.is_in_a_child(read)
            for history, read in reads
            if not history.scenario.options.num_workers
        ),
        spawns_workers=any(
            history.is_in_a_child(read) and not read.in_a_fork for history, read in reads
        ),
        refuses_no_workers=refusals.get(0) or checks.capabilities.refuses_no_workers,
        refuses_workers=next(
            (refusal for count, refusal in refusals.items() if count and refusal), None
        ),
    )


def _hints_from(first: dict[int, History], found: Capabilities) -> list[str]:
    works = {count: history.has(events.Batch) for count, history in first.items()}
    needs_workers = works.get(0) is False and any(works.values()) and not found.refuses_no_workers
    methods = [*found.methods, *(["close"] if "aclose" in found.methods else [])]
    return [*method_renames_for(methods), *([_NEEDS_WORKERS] if needs_workers else [])]


def _check_renamed_methods(target: Target, found: Capabilities) -> None:
    has = {"close": found.can_close, "reset": "reset" in found.methods}
    for ours, theirs in target.overrides.methods.items():
        if theirs != ours and not has[ours]:
            raise TargetError(f"--rename: the loader of {target.name} has no method {theirs!r}")


def _try_own_options(target: Target, checks: CapabilityChecks, usable: History) -> None:
    """The first value of each has been tried. Another is refused if the build raises."""
    for name, values in checks.capabilities.varied.items():
        for value in values[1:] if name not in checks.capabilities.pins else ():
            workers = usable.scenario.options.num_workers
            history = checks.run([], workers, own_options={name: value})
            if history.has(events.Raised):
                raise TargetError(complaint_about(history, target))


def _with_features(
    found: Capabilities, loaded: events.Loaded, *, takes_workers: bool = False
) -> Capabilities:
    """What `--dataset`, a pin or a hang has kept from being tried is taken to be there."""
    options = [name for names in loaded.supported.values() for name in names]
    has_workers = takes_workers or found.has_workers or "num_workers" in found.pins
    missing = [*found.lacks, *([] if has_workers else ["num_workers"])]
    methods = [method for method in found.methods if method in ("close", "set_epoch", "state_dict")]
    every = [*loaded.supported, *options, *methods]
    if found.resets == "anew" and not found.contract.one_shot:
        every.append(ONE_SHOT)
    if not found.refuses_no_workers:
        every.append(NO_WORKERS)
    features = [feature for feature in features_of(every) if feature not in missing]
    inheritable = features_of([*loaded.inheritable, *([NO_WORKERS] if loaded.inheritable else [])])
    return replace(
        found,
        features=features,
        lost=[feature for feature in inheritable if feature not in features],
    )
