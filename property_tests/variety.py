"""Whole epochs side by side: random numbers, shuffles, seeds, epoch numbers and ranks."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps
from loaderguard.scenario import Dataset

from .machine import ScenarioMachine


class VarietyMachine(ScenarioMachine):
    kinds = ("map",)
    rule_counts = (1, 2)

    def begin(self, data: st.DataObject) -> None:
        options, takes = self.scenario.options, self.capabilities.supported["map"]
        possible = {
            "draws": True,
            "numbers": self.capabilities.sets_epoch,
            "ranks": "rank" in takes,
            "shuffle": "shuffle" in takes,
            "seeds": "shuffle" in takes and ("seed" in takes or self.capabilities.has_global_seed),
            "generators": True,
        }
        about = data.draw(st.sampled_from([feature for feature in possible if possible[feature]]))
        length = data.draw(st.sampled_from([24, 37, 1, 5] if about == "ranks" else [24, 37]))
        dataset = Dataset(length, draws=about == "draws", epoch_aware=about == "numbers")
        world_size = data.draw(st.integers(2, 3)) if about == "ranks" else 1
        shuffle = options.shuffle or about in ("shuffle", "seeds")
        seed = data.draw(st.sampled_from([0, 7])) if about == "seeds" else None
        options = replace(options, world_size=world_size, shuffle=shuffle, seed=seed)
        self.scenario = replace(self.scenario, options=options, dataset=dataset)
        self._epochs = 0
        self.do(steps.DropLoader(), steps.Draw(), steps.Build(), only_if=about == "generators")
        for _ in range(3 if about == "seeds" else max(2, world_size)):
            if (world_size > 1 or about == "seeds") and self._epochs:
                self.do(steps.Break(), steps.DropLoader(), steps.Build())
                self._epochs = 0
            self._whole_epoch()

    def conclude(self) -> None:
        self.do(steps.Draw(), only_if=steps.Draw() in self.listed)

    def _whole_epoch(self) -> None:
        if self.capabilities.sets_epoch and not self.scenario.dataset.draws:
            self.do(steps.SetEpoch(self._epochs), only_if=self.scenario.options.world_size == 1)
        self._epochs += 1
        self.start_epoch()
        self.do(steps.Finish())

    @precondition(lambda self: self.scenario.options.world_size == 1)
    @rule()
    def another_epoch(self) -> None:
        self._whole_epoch()
