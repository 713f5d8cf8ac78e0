"""Orderings of close, drop, signals, worker kills and the exit, whatever the buffers hold."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps

from .configurations import one_in, weighted
from .machine import ScenarioMachine

_ENDINGS = weighted(
    {"return": 7, "raise": 2, "sys.exit": 1, "SIGKILL": 1, "SIGTERM": 1, "SIGINT": 1}
)
_BUFFERS = weighted(
    {"full": 4, "in flight": 5, "watched": 2, "as they come": 1, "drained": 1, "counted": 2}
)


class ShutdownMachine(ScenarioMachine):
    rule_counts = (2, 3, 4, 6)

    def begin(self, data: st.DataObject) -> None:
        self._ending = steps.Exit(data.draw(_ENDINGS))
        buffers, taken = data.draw(_BUFFERS), data.draw(weighted({1: 3, 2: 1, 0: 1}))
        self._arrange(buffers, taken, data)
        self.do(steps.Iter())
        self.do(steps.Next(taken), only_if=taken > 0)
        wait = {"drained": steps.Finish(), "watched": steps.Pause()}.get(buffers, steps.Fill())
        self.do(wait, only_if=buffers not in ("as they come", "counted"))
        # Left to the rules, a short way out would be rare.
        letting_go = 6 if buffers == "in flight" else 2
        match data.draw(
            weighted({"by the rules": 3, "as it is": 2, "after letting go": letting_go})
        ):
            case "as it is":
                self.conclude()
            case "after letting go":
                self.drop_everything_and_collect()
                self.conclude()

    def _arrange(self, buffers: str, taken: int, data: st.DataObject) -> None:
        dataset, size = self.scenario.dataset, self.scenario.options.batch_size
        is_light = dataset.array_bytes + dataset.text_bytes < 100 and dataset.kind != "shards"
        if buffers == "in flight" and dataset.length > taken * size:
            dataset = replace(dataset, needs_mode=True)
            # Mostly at the very end of the next batch, so that the read after it begins another.
            offset, at = data.draw(
                weighted({(size - 1, "end"): 4, (0, "start"): 1, (size + size // 2, "start"): 1})
            )
            sample = min(taken * size + offset, dataset.length - 1)
            self.do(steps.Hold(sample, at, stuck=data.draw(one_in(8))))
        elif buffers == "full" and is_light and self.capabilities.structures[0] != "array":
            # More than a pipe holds.
            dataset = replace(dataset, text_bytes=data.draw(weighted({0: 2, 100_000: 1})))
        elif buffers == "watched" and is_light:
            # Longer than the contract lets it read ahead.
            dataset = replace(dataset, length=(self.capabilities.contract.read_ahead + 100) * size)
        self.scenario = replace(self.scenario, dataset=dataset, leak_check=buffers == "counted")

    def conclude(self) -> None:
        self.do(self._ending)

    def may_be_disturbed(self) -> bool:
        once = not any(
            isinstance(step, steps.KillWorker | steps.Signal | steps.Finish) for step in self.listed
        )
        is_short = self.scenario.dataset.length < 500  # it may have to be finished
        return once and is_short and self.can(steps.Next()) and not self.scenario.leak_check

    @precondition(lambda self: self.capabilities.can_close and self.can(steps.Close()))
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
