"""Orderings of iterate, take, finish, break and reset."""

from dataclasses import replace
from typing import Any, ClassVar

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from loaderguard import steps
from loaderguard.scenario import Dataset

from .configurations import one_in
from .machine import ScenarioMachine

_HOW_FAR = ("finish", "one", "some", "exactly-all", "all-but-one", "none")
_EXTENTS = st.sampled_from(_HOW_FAR)


class EpochMachine(ScenarioMachine):
    rule_counts: ClassVar[tuple[int, ...]] = (2, 4, 8)

    def begin(self, data: st.DataObject) -> None:
        self.whole_epoch(data.draw(_EXTENTS), data.draw(st.booleans()), data.draw(one_in(3)))

    def conclude(self) -> None:
        """Damage done by the last epochs shows only in another."""
        if self.can(steps.Close()) and self.listed[-1] != steps.Finish():
            self.start_epoch()
            self.do(steps.Finish())

    @precondition(lambda self: self.state.has_loader)
    @rule(extent=_EXTENTS, fill=one_in(3), keep=one_in(4))
    def whole_epoch(self, extent: str, fill: bool, keep: bool) -> None:
        counts = {
            "one": 1,
            "some": max(2, self.batches // 2),
            "exactly-all": self.batches,
            "all-but-one": self.batches - 1,
        }
        self.start_epoch()
        if extent == "finish":
            self.do(steps.Finish())
        elif counts.get(extent, 0) > 0:
            self.do(steps.Next(counts[extent]))
        self.do(steps.Fill(), only_if=fill)
        self.do(steps.Break(), only_if=not keep)

    @precondition(lambda self: self.state.has_loader)
    @rule(fill=st.booleans())
    def iterate_or_reset(self, fill: bool) -> None:
        self.start_epoch()
        self.do(steps.Fill(), only_if=fill)

    @precondition(lambda self: self.can(steps.Finish()))
    @rule()
    def finish(self) -> None:
        self.do(steps.Finish())

    @precondition(lambda self: self.state.has_loader and not self.state.holding)
    @rule(data=st.data())
    def start_with_a_sample_held(self, data: st.DataObject) -> None:
        self.hold_a_sample(data)
        self.start_epoch()

    @precondition(lambda self: self.state.iterators and steps.Pause() not in self.listed)
    @rule()
    def pause(self) -> None:
        self.do(steps.Pause())

    @precondition(lambda self: self.state.iterators and self.state.has_loader)
    @rule()
    def drop_the_loader_and_go_on(self) -> None:
        self.do(steps.DropLoader(), steps.Collect(), steps.Finish())

    @precondition(lambda self: self.can(steps.Length()) and steps.Length() not in self.listed)
    @rule()
    def ask_for_the_length(self) -> None:
        self.do(steps.Length(), only_if=not self.capabilities.contract.endless)

    @rule()
    def collect(self) -> None:
        if self.listed[-1:] != [steps.Collect()]:
            self.do(steps.Collect())

    @precondition(
        lambda self: self.state.iterators and self.capabilities.allows_two_iterators(self.scenario)
    )
    @rule(step=st.sampled_from([steps.Next(iterator=1), steps.Finish(1), steps.Break(1)]))
    def second_iterator(self, step: steps.Step) -> None:
        self.do(steps.Iter(1), step)


class ManyEpochsMachine(EpochMachine):
    """For bugs that need particular epochs in a row, which rules alone seldom line up."""

    rule_counts = (1,)

    def begin(self, data: st.DataObject) -> None:
        size = self.scenario.options.batch_size
        length = data.draw(st.sampled_from([6 * size + 1, 4 * size, 10 * size]))
        plain = Dataset(length, self.scenario.dataset.kind)
        options = replace(self.scenario.options, multiprocessing_context="default")
        self.scenario = replace(self.scenario, options=options, dataset=plain)
        chance = data.draw(st.randoms(use_true_random=True))  # Hypothesis's own draws come in runs
        for extent in chance.choices(_HOW_FAR, k=12):
            self.whole_epoch(extent, fill=chance.random() < 0.1, keep=chance.random() < 0.2)


class DatasetSideMachine(EpochMachine):
    """The same orderings on a dataset with hooks, an open file, or samples of an unusual sort."""

    kinds = ("map",)
    rule_counts = (2, 4)

    def begin(self, data: st.DataObject) -> None:
        options = replace(self.scenario.options, multiprocessing_context="default")
        plain = Dataset(data.draw(st.sampled_from([12, 21])))
        blank = {
            "blank": (data.draw(st.integers(0, plain.length - 1)),),
            "blank_as": data.draw(st.sampled_from(["None", "[]", "0"])),
        }
        sorts: list[dict[str, Any]] = [{"hooks": True}, {"open_file": True}, {"cached": True}]
        sort = data.draw(st.sampled_from([*sorts, blank, {"structure": "text"}]))
        if sort is blank:
            options = replace(options, batch_size=1, drop_last=False)
        self.scenario = replace(self.scenario, options=options, dataset=replace(plain, **sort))
        super().begin(data)
