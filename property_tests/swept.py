"""Orderings of epochs, on the values and arguments of the sweeps.

A sweep runs each of them with fixed steps. Here they meet other steps, sizes and options, and
the sweep's fixed values are joined by generated ones.
"""

from dataclasses import replace

from hypothesis import strategies as st

from loaderguard.core.values import DRAWN
from loaderguard.scenario import Dataset, Scenario
from loaderguard.sweeps.arguments import ARGUMENTS
from loaderguard.sweeps.sizes import SIZES
from loaderguard.sweeps.space import Sweep
from loaderguard.sweeps.values import VALUES

from .epochs import EpochMachine
from .values import drawn_values


@st.composite
def cases(draw: st.DrawFn, sweep: Sweep) -> Scenario:
    """An axis keeps its plainest value where the drawn one would make no case."""
    point = sweep.plainest
    for axis, values in sweep.axes.items():
        value = draw(st.sampled_from(values))
        if sweep.case({**point, axis: value}):
            point[axis] = value
    case = sweep.case(point)
    assert case, "the plainest point of a sweep is a case"
    return case


class SweptMachine(EpochMachine):
    kinds = ("map", "iterable")
    rule_counts = (2, 4)

    def begin(self, data: st.DataObject) -> None:
        length = data.draw(st.sampled_from([length for length in SIZES.axes["length"] if length]))
        plain = Dataset(length, self.scenario.dataset.kind)
        options = replace(self.scenario.options, multiprocessing_context="default")
        self.scenario = replace(self.scenario, options=options, dataset=plain)
        sweep = data.draw(st.sampled_from([None, ARGUMENTS, VALUES]))
        if sweep is None:
            dataset = Dataset(structure="dict", extra=DRAWN, drawn=data.draw(drawn_values()))
        else:
            case = data.draw(cases(sweep))
            options, dataset = replace(options, custom=case.options.custom), case.dataset
        dataset = replace(dataset, length=length, kind=plain.kind)
        varied = replace(self.scenario, options=options, dataset=dataset)
        if not (varied.contradiction() or self.capabilities.why_unsupported(varied)):
            self.scenario = varied
        super().begin(data)
