"""Orderings of close, drop, signals, worker kills and the exit, whatever the buffers hold."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps

from .configurations import one_in, weighted
from .machine import ScenarioMachine

_ENDINGS = st.sampled_from(["return", "raise", "sys.exit", "SIGKILL", "SIGTERM", "SIGINT"])


class ShutdownMachine(ScenarioMachine):
    rule_counts = (1, 2, 3, 5)
    share = 3

    def begin(self, data: st.DataObject) -> None:
        """What the buffers hold follows from choices that are each drawn by itself."""
        self._ending = steps.Exit("return" if data.draw(st.booleans()) else data.draw(_ENDINGS))
        self.scenario = replace(self.scenario, leak_check=data.draw(one_in(6)))
        if data.draw(st.booleans()) and not self.scenario.leak_check:
            self.hold_a_sample(data)
        self.do(steps.Iter())
        reads: list[list[steps.Step]] = [[steps.Next()], [steps.Next(2)], [], [steps.Finish()]]
        waits: list[list[steps.Step]] = [[steps.Fill()], [], [steps.Pause()]]
        self.do(*data.draw(st.sampled_from(reads)), *data.draw(st.sampled_from(waits)))

    def conclude(self) -> None:
        self.do(self._ending)

    def may_be_disturbed(self) -> bool:
        once = not any(
            isinstance(step, steps.KillWorker | steps.Signal | steps.Finish) for step in self.listed
        )
        is_short = self.scenario.dataset.length < 500  # it may have to be finished
        return once and is_short and self.can(steps.Next()) and not self.scenario.leak_check

    @precondition(lambda self: self.capabilities.can_close and self.can(steps.Close()))
    @rule(keep=st.booleans())
    def close(self, keep: bool) -> None:
        self.do(steps.Close())
        self.do(steps.SetAside(), only_if=keep and self.scenario.leak_check)

    @precondition(lambda self: self.can(steps.Reuse("loader")))
    @rule(what=st.sampled_from(["iterator", "loader"]))
    def use_what_was_closed(self, what: str) -> None:
        self.do(steps.Reuse(what))

    @precondition(lambda self: self.state.has_loader)
    @rule()
    def drop_the_loader(self) -> None:
        self.do(steps.DropLoader())

    @rule()
    def drop_everything_and_collect(self) -> None:
        if self.listed[-1] != steps.Collect():
            self.do(steps.Break(), steps.DropLoader(), steps.Collect())

    @precondition(lambda self: self.can(steps.Break()) and not self.scenario.leak_check)
    @rule()
    def leave_it_to_the_collector(self) -> None:
        self.do(steps.Break(cycle=True), steps.Collect())

    @precondition(lambda self: self.state.has_loader and not self.state.closed)
    @rule()
    def start_again(self) -> None:
        self.start_epoch()
        self.do(steps.Next())

    @precondition(lambda self: self.may_be_disturbed() and self.has_worker_processes())
    @rule(go_on=weighted({True: 3, False: 1}))
    def kill_a_worker(self, go_on: bool) -> None:
        self.do(steps.KillWorker())
        self.do(steps.Finish(), only_if=go_on)

    @precondition(lambda self: self.may_be_disturbed())
    @rule(
        name=st.sampled_from(["SIGINT", "SIGTERM"]),
        to=weighted({"group": 3, "consumer": 1}),
        go_on=st.booleans(),
    )
    def signal(self, name: str, to: str, go_on: bool) -> None:
        self.do(steps.Signal(name, to))
        self.do(steps.Next(3), only_if=go_on)
