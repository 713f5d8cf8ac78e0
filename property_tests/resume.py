"""Orderings of save and load, within and between epochs."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps
from loaderguard.judge.capabilities import Capabilities

from .machine import ScenarioMachine


class ResumeMachine(ScenarioMachine):
    @classmethod
    def suits(cls, capabilities: Capabilities) -> bool:
        return capabilities.resumable and super().suits(capabilities)

    def begin(self, data: st.DataObject) -> None:
        # After an error nothing is promised, so nothing could be checked.
        dataset = replace(self.scenario.dataset, failing=(), unpicklable=())
        self.scenario = replace(self.scenario, dataset=dataset)
        self.advance(data)
        self.do(steps.Save())

    def conclude(self) -> None:
        """The rest of the saved epoch, and then a whole one: an offset must not linger."""
        self.do(steps.Finish())  # The run that saved goes on, and the resumed one must equal it.
        self.load(into_a_new_loader=True)
        self.do(steps.Finish(), steps.Reset(), steps.Finish())

    @rule(data=st.data())
    def advance(self, data: st.DataObject) -> None:
        if not self.state.iterators or data.draw(st.booleans()):
            self.start_epoch()
        extents = [steps.Next(2), steps.Next(), steps.Finish(), steps.Next(max(1, self.batches))]
        self.do(data.draw(st.sampled_from(extents)))

    @precondition(lambda self: self.can(steps.Save()))
    @rule()
    def save(self) -> None:
        self.do(steps.Save())

    @precondition(lambda self: self.can(steps.ResumeElsewhere()))
    @rule()
    def resume_in_a_new_process(self) -> None:
        self.do(steps.Finish(), steps.ResumeElsewhere())

    @rule(into_a_new_loader=st.booleans())
    def load(self, into_a_new_loader: bool) -> None:
        self.do(steps.Break())
        self.do(steps.DropLoader(), steps.Build(), only_if=into_a_new_loader)
        self.do(steps.Load(), steps.Iter())
