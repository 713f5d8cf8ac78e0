"""Something goes wrong in mid-epoch, and the consumer goes on to the end."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps

from .configurations import errors
from .machine import ScenarioMachine


class FaultMachine(ScenarioMachine):
    rule_counts = (1, 2)
    share = 3

    def begin(self, data: st.DataObject) -> None:
        size, dataset = self.scenario.options.batch_size, self.scenario.dataset
        dataset = replace(dataset, length=max(dataset.length, 6 * size), failing=(), unpicklable=())
        sample = data.draw(st.integers(size, 3 * size))
        match fault := data.draw(st.sampled_from(self._possible_faults())):
            case "slow" | "kill" | "interrupt":
                self.do(steps.Hold(sample))
            case "timeout":
                options = replace(self.scenario.options, timeout=3)
                self.scenario = replace(self.scenario, options=options)
                self.do(steps.Hold(sample))
            case "start":
                self.do(steps.FailStart())
            case "hook":
                hook = data.draw(st.sampled_from(["on_epoch_end", "on_epoch_begin"]))
                dataset = replace(dataset, hooks=True, failing_hook=hook)
            case "error":
                dataset = replace(dataset, failing=(sample,), error=data.draw(errors))
            case "unpicklable":
                dataset = replace(dataset, unpicklable=(dataset.length - 1,))
            case "exit":
                dataset = replace(dataset, exiting=(sample,))
        self.scenario = replace(self.scenario, dataset=dataset)
        self.do(steps.Iter())
        self._in_the_epoch(fault, data)
        self.do(steps.Finish())

    def _possible_faults(self) -> list[str]:
        possible = {
            **dict.fromkeys(["slow", "error", "fork", "signal", "interrupt"], True),
            **dict.fromkeys(["kill", "exit", "start"], self.has_worker_processes()),
            "timeout": "timeout" in self.capabilities.options_for(self.scenario),
            "hook": self.scenario.dataset.kind == "map",
            "unpicklable": self.capabilities.structures[0] != "array",
        }
        return [fault for fault in possible if possible[fault]]

    def _in_the_epoch(self, fault: str, data: st.DataObject) -> None:
        match fault:
            case "interrupt":
                self.do(steps.Interrupt(self.batches), steps.Release())
            case "timeout":
                self.do(steps.TimeOut(self.batches), steps.Release())
            case "kill":
                self.do(steps.KillWorker(), steps.Release())
            case "fork":
                fork = data.draw(st.builds(steps.Fork, st.booleans(), st.booleans(), st.booleans()))
                self.do(steps.Next(), steps.Fill(), fork)
            case "signal":
                name = data.draw(st.sampled_from(["SIGINT", "SIGTERM"]))
                self.do(steps.Next(), steps.Signal(name, "group"))

    @precondition(lambda self: self.state.has_loader)
    @rule()
    def try_another_epoch(self) -> None:
        self.start_epoch()
        self.do(steps.Finish())
