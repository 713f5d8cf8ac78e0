"""Something goes wrong in mid-epoch, and the consumer goes on to the end."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps

from .configurations import weighted
from .machine import ScenarioMachine


class FaultMachine(ScenarioMachine):
    rule_counts = (1, 2)

    def begin(self, data: st.DataObject) -> None:
        size, dataset = self.scenario.options.batch_size, self.scenario.dataset
        dataset = replace(dataset, length=max(dataset.length, 6 * size), failing=(), unpicklable=())
        sample = data.draw(st.integers(size, 3 * size))
        faults = {"slow": 3, "error": 2, "fork": 1, "signal": 1}
        if self.capabilities.structures[0] != "array":
            faults["unpicklable"] = 1
        if self.has_worker_processes():
            faults |= {"kill": 3, "exit": 1}
        match fault := data.draw(weighted(faults)):
            case "slow" | "kill":
                self.do(steps.Hold(sample))
            case "error":
                dataset = replace(dataset, failing=(sample,))
            case "unpicklable":
                dataset = replace(dataset, unpicklable=(dataset.length - 1,))
            case "exit":
                dataset = replace(dataset, exiting=(sample,))
        self.scenario = replace(self.scenario, dataset=dataset)
        self.do(steps.Iter())
        match fault:
            case "kill":
                self.do(steps.KillWorker(), steps.Release())
            case "fork":
                self.do(steps.Next(), steps.Fill(), steps.Fork(reads=data.draw(st.booleans())))
            case "signal":
                name = data.draw(st.sampled_from(["SIGINT", "SIGTERM"]))
                self.do(steps.Next(), steps.Signal(name, "group"))
        self.do(steps.Finish())

    @precondition(lambda self: self.state.has_loader)
    @rule()
    def try_another_epoch(self) -> None:
        self.start_epoch()
        self.do(steps.Finish())
