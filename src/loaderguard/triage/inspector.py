"""Asks a target what its batches look like, and which framework's loader it is built on."""

from dataclasses import replace

from .. import steps
from ..judge.inspection import Inspection
from ..run.session import Session
from ..scenario import Dataset, Options, Scenario
from ..targets.built_in import built_in_targets


class Inspector:
    """Caches its answers, and may be given any session of the one target."""

    def __init__(self) -> None:
        self._answers: dict[tuple[object, ...], Inspection] = {}

    def inspect(
        self, session: Session, like: Scenario, structure: str = "default", *, alone: bool = False
    ) -> Inspection:
        """A loader may take another path for another kind of dataset, or with workers.

        With `alone` a batch has one sample, which some loaders then hand over unbatched.
        """
        kind, workers = like.dataset.kind, like.options.num_workers
        key = kind, structure, workers > 0, repr(like.own_options), alone
        if key not in self._answers:
            classes = " ".join(target.factory for target in built_in_targets().values())
            options = Options(1, workers) if alone else Options(num_workers=workers)
            scenario = Scenario(
                "inspection",
                [steps.Inspect(classes)],
                session.capabilities.with_pins(options),
                replace(Dataset(400), kind=kind, structure=structure),
                own_options=like.own_options,
            )
            self._answers[key] = Inspection.of(session.history_of(scenario))
        return self._answers[key]

    def targets_under(self, session: Session, like: Scenario) -> list[str]:
        """The built-in targets that this one subclasses or wraps: a framework, and then pools."""
        targets, own = built_in_targets(), session.target.built_in
        names = {target.factory: name for name, target in targets.items()}
        used = [names[loader_class] for loader_class in self.inspect(session, like).classes]
        used += ["asyncio"] if session.capabilities.is_asynchronous else []
        others = [name for name in dict.fromkeys(used) if name != session.target.name]
        frameworks = [name for name in others if targets[name].requirement]
        if own and session.target.is_built_in and not (own.recipe and own.recipe.extends):
            frameworks = []
        return [*frameworks[:1], *(name for name in others if not targets[name].requirement)]
