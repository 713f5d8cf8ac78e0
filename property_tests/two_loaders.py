"""Two loaders alive at once: started, read in turn, closed and dropped in any order."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps

from .machine import ScenarioMachine

_EITHER = st.sampled_from([0, 1])


class TwoLoadersMachine(ScenarioMachine):
    kinds = ("map", "iterable")
    rule_counts = (4, 6, 10)

    def begin(self, data: st.DataObject) -> None:
        # After an error nothing is promised, so nothing could be checked.
        dataset = replace(self.scenario.dataset, failing=(), unpicklable=())
        self.scenario = replace(self.scenario, dataset=dataset)
        self.do(steps.Iter(), steps.Next(), only_if=data.draw(st.booleans()))
        self.do(steps.BuildSecond(), steps.Iter(1))

    def conclude(self) -> None:
        """Whichever epoch is still open must be whole."""
        self.do(steps.Finish(), steps.Finish(1))

    @rule(iterator=_EITHER)
    def start(self, iterator: int) -> None:
        self.start_epoch(iterator)

    @rule(iterator=_EITHER, batches=st.integers(1, 3))
    def read(self, iterator: int, batches: int) -> None:
        self.do(steps.Iter(iterator), steps.Next(batches, iterator=iterator))

    @rule(iterator=_EITHER, finishes=st.booleans())
    def leave(self, iterator: int, finishes: bool) -> None:
        self.do(steps.Finish(iterator), only_if=finishes)
        self.do(steps.Break(iterator))

    @precondition(lambda self: self.capabilities.can_close)
    @rule(step=st.sampled_from([steps.CloseSecond(), steps.Close()]))
    def close(self, step: steps.Step) -> None:
        self.do(step)

    @rule(step=st.sampled_from([steps.DropSecond(), steps.DropLoader()]))
    def drop(self, step: steps.Step) -> None:
        self.do(step, steps.Collect())

    @precondition(lambda self: self.can(steps.BuildSecond()))
    @rule()
    def build_again(self) -> None:
        self.do(steps.BuildSecond())
