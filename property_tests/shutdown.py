"""Orderings of close, drop, signals, worker kills and the exit, whatever the buffers hold."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps

from .configurations import one_in, weighted
from .machine import ScenarioMachine


class ShutdownMachine(ScenarioMachine):
    rule_counts = (2, 3, 4, 6)

    def begin(self, data: st.DataObject) -> None:
        self._ending = steps.Exit(
            data.draw(
                weighted({"return": 6, "raise": 2, "sys.exit": 1, "SIGKILL": 1, "SIGTERM": 1})
            )
        )
        buffers = data.draw(
            weighted({"full": 4, "in flight": 4, "as they come": 2, "drained": 1, "watched": 2})
        )
        dataset = self.scenario.dataset
        if buffers == "in flight":
            dataset = replace(dataset, needs_mode=data.draw(st.booleans()))
            self.hold_a_sample(data)
        elif (
            buffers == "watched"
            and dataset.array_bytes + dataset.text_bytes < 100
            and dataset.kind != "shards"
        ):
            # Longer than the contract lets it read ahead.
            dataset = replace(
                dataset,
                length=(self.target.contract.read_ahead + 100) * self.scenario.options.batch_size,
            )
        self.scenario = replace(
            self.scenario,
            dataset=dataset,
            leak_check=buffers == "as they come" and data.draw(st.booleans()),
        )
        self.do(steps.Iter())
        if buffers == "drained":
            self.do(steps.Finish())
        elif not data.draw(one_in(5)):
            self.do(steps.Next(data.draw(st.integers(1, 2))))
        if buffers in ("full", "in flight", "watched"):
            self.do(steps.Pause() if buffers == "watched" else steps.Fill())

    def conclude(self) -> None:
        self.do(self._ending)

    def has_worker_processes(self) -> bool:
        options = self.scenario.options
        in_threads = options.worker_type == "thread" or self.scenario.dataset.kind == "chunks"
        return self.target.worker_processes and options.num_workers > 0 and not in_threads

    def may_be_disturbed(self) -> bool:
        once = not any(
            isinstance(step, steps.KillWorker | steps.Signal | steps.Finish) for step in self.listed
        )
        return once and self.can(steps.Next()) and not self.scenario.leak_check

    @precondition(lambda self: self.target.closable and self.can(steps.Close()))
    @rule()
    def close(self) -> None:
        self.do(steps.Close())

    @precondition(lambda self: self.state.has_loader)
    @rule()
    def drop_the_loader(self) -> None:
        self.do(steps.DropLoader())

    @rule()
    def drop_everything_and_collect(self) -> None:
        if self.listed[-1] != steps.Collect():
            self.do(steps.Break(), steps.DropLoader(), steps.Collect())

    @precondition(lambda self: self.state.has_loader and not self.state.closed)
    @rule()
    def start_again(self) -> None:
        self.start_epoch()
        self.do(steps.Next())

    @precondition(lambda self: self.may_be_disturbed() and self.has_worker_processes())
    @rule(go_on=weighted({True: 3, False: 1}))
    def kill_a_worker(self, go_on: bool) -> None:
        self.do(steps.KillWorker(), *[steps.Finish()] * go_on)

    @precondition(lambda self: self.may_be_disturbed())
    @rule(
        name=st.sampled_from(["SIGINT", "SIGTERM"]),
        to=weighted({"group": 3, "consumer": 1}),
        go_on=st.booleans(),
    )
    def signal(self, name: str, to: str, go_on: bool) -> None:
        self.do(steps.Signal(name, to), *[steps.Next(3)] * go_on)
