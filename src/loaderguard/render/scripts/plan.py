"""All that the parts of one script have to agree on."""

import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ... import steps
from ...core.predicates import INDEX, Bounded, Measure, Predicate, Reading, Returns, Succeeds
from ...findings import Finding, Kind
from ...judge.capabilities import Capabilities
from ...judge.inspection import Inspection, Layout
from ...judge.occurrences import Occurrence
from ...scenario import Scenario
from ...targets import Target

BUG = "BUG: "
"""A script says this when it shows its bug, unless faulthandler has the last word."""
BAD_SAMPLE = "this sample is bad"
SPIN_SECONDS = 2.0
_FILL_SECONDS = 0.5
_SPAWN_SECONDS = 8.0
_STUCK_SECONDS = 30.0
_TIME_TO_STOP = 4.0


class NoScriptError(Exception):
    """No script can be written for this bug. The message says why."""


@dataclass(frozen=True)
class Plan:
    title: str
    occurrence: Occurrence
    scenario: Scenario
    """The occurrence's, with the structure of sample that the script uses."""
    target: Target
    capabilities: Capabilities
    inspection: Inspection
    errors: Collection[str] = ()
    """The types of the errors that are other forms of the same bug."""
    is_cautious: bool = False
    """Whether to wait longer and leave at once, for a bug that a plainer script did not show."""
    rank_steps: range | None = None
    """Where the scenario has been cut down to one rank: that rank's steps in the whole program."""

    @property
    def finding(self) -> Finding:
        return self.occurrence.finding

    @property
    def predicate(self) -> Predicate:
        if self.finding.predicate is None:
            raise NoScriptError("its finding does not say what to test")
        return self.finding.predicate

    def measures(self, *measures: Measure) -> bool:
        return isinstance(self.predicate, Bounded) and self.predicate.measure in measures

    @property
    def measured(self) -> str:
        """What the predicate's measure is of."""
        return self.predicate.of if isinstance(self.predicate, Bounded) else ""

    @property
    def holding(self) -> str:
        """What each sample has to hold for the predicate."""
        return self.predicate.holding if isinstance(self.predicate, Reading) else INDEX

    def own(self, numbers: Sequence[int]) -> list[int]:
        """A predicate's steps, as numbers in this plan's program."""
        if self.rank_steps is None:
            return list(numbers)
        return [self.rank_steps.index(number) for number in numbers if number in self.rank_steps]

    @functools.cached_property
    def program(self) -> list[steps.Step]:
        return self.scenario.program

    @property
    def in_processes(self) -> bool:
        options = self.scenario.options
        has_workers = options.num_workers > 0 and options.worker_type != "thread"
        return has_workers and self.capabilities.worker_processes

    @property
    def spawns(self) -> bool:
        return self.scenario.options.multiprocessing_context in ("spawn", "forkserver")

    @property
    def start_seconds(self) -> float:
        """How long a worker may take to start."""
        return _SPAWN_SECONDS * self.spawns

    @property
    def fill_seconds(self) -> float:
        starts_once = sum(step.starts_epoch for step in self.program) == 1
        reads_first = isinstance(self.program[min(2, len(self.program) - 1)], steps.Next)
        has_started = starts_once and reads_first and self.scenario.options.num_workers == 1
        if self.spawns and not has_started:
            return _SPAWN_SECONDS
        return _FILL_SECONDS * (6 if self.is_cautious else 1)

    @property
    def holds(self) -> dict[steps.Hold | steps.Delay, float]:
        """A script has no gates. It sleeps through the waits that follow, and then a little."""
        seconds: dict[steps.Hold | steps.Delay, float] = {}
        for number, hold in enumerate(self.program):
            if isinstance(hold, steps.Hold | steps.Delay):
                later = itertools.takewhile(
                    lambda step: step != steps.Release(), self.program[number:]
                )
                waits = sum(
                    # A signal and a kill each have a wait before them and another after.
                    isinstance(step, steps.Fill | steps.Pause)
                    + 2 * isinstance(step, steps.Signal | steps.KillWorker)
                    + 3 * isinstance(step, steps.Interrupt)
                    + 2 * isinstance(step, steps.TimeOut) * (self.scenario.options.timeout or 0)
                    for step in later
                )
                watched = SPIN_SECONDS if self.finding.kind is Kind.SPIN else 0
                # A thread that was delayed earlier has to go on first.
                earlier = sum(s for step, s in seconds.items() if isinstance(step, steps.Delay))
                own = waits * self.fill_seconds + hold.seconds + watched + 0.5
                seconds[hold] = round(earlier + own, 1)
        return dict.fromkeys(seconds, _STUCK_SECONDS) if self.waits_on else seconds

    @property
    def waits_on(self) -> bool:
        """Whether the bug is that a timeout or Ctrl-C does not end the wait for a held read."""
        is_a_wait = isinstance(self.occurrence.step, steps.Interrupt | steps.TimeOut)
        return is_a_wait and self.finding.kind is Kind.HANG

    @property
    def has_faults(self) -> bool:
        """Whether a correct loader may raise."""
        dataset = self.scenario.dataset
        in_samples = dataset.failing or dataset.unpicklable or dataset.may_be_refused
        return bool(in_samples) or self.loses_a_worker or self.fails_elsewhere

    @property
    def fails_elsewhere(self) -> bool:
        """Whether the dataset raises outside its reads, so that any step may."""
        return (
            self.scenario.dataset.failing_hook != "none"
            or self.scenario.dataset.pickling != "works"
        )

    @property
    def loses_a_worker(self) -> bool:
        must_survive = isinstance(self.predicate, Succeeds) and self.predicate.after_a_signal
        signalled = self.scenario.has(steps.Signal) and not must_survive
        return (
            bool(self.scenario.dataset.exiting) or signalled or self.scenario.has(steps.KillWorker)
        )

    @property
    def leaves_at_once(self) -> bool:
        """Whether to skip the exit, where another bug would hang or change the status."""
        others = [
            finding for finding in self.occurrence.result.findings if finding is not self.finding
        ]
        is_at_exit = isinstance(self.occurrence.step, steps.Exit)
        has_more = any(finding.kind in (Kind.HANG, Kind.CRASH) for finding in others)
        return not is_at_exit and (has_more or self.is_cautious or self.waits_on)

    @property
    def samples(self) -> str:
        """The expression for the numbers that the samples in `batch` hold."""
        dataset, inspection = self.scenario.dataset, self.inspection
        layout = inspection.texts if dataset.structure == "text" else inspection.numbers
        return self.layout(layout).expression(without=dataset.blank_as if dataset.blank else None)

    def layout(self, layout: Layout | None) -> Layout:
        is_wide = self.scenario.dataset.array_bytes > 8 and layout is self.inspection.numbers
        if layout is None or (is_wide and not layout.to_leaf):
            raise NoScriptError("no simple indexing finds the samples in this loader's batches")
        return layout

    @property
    def too_far_ahead(self) -> int:
        """A sample that bounded prefetch does not reach."""
        taken = sum(step.batches for step in self.program if isinstance(step, steps.Next))
        batches = self.capabilities.contract.read_ahead + taken
        return min(self.scenario.dataset.length - 1, batches * self.scenario.options.batch_size)

    @property
    def patience(self) -> float:
        """The seconds that a correct loader may take over one step of the script."""
        options = self.scenario.options
        if self.waits_on:
            return (options.timeout or 0) + _TIME_TO_STOP + self.start_seconds
        held = sum(self.holds.values()) + self.start_seconds
        if not isinstance(self.predicate, Returns):
            return round(held + self.capabilities.contract.deadline(options.num_workers), 1)
        is_a_stall = self.finding.kind is Kind.STALL  # A stall ends, so the timer must come first.
        return round(self.predicate.within + (min(held, 1) if is_a_stall else held), 1)

    def timer(self, what: str) -> str:
        """The statement that ends the script with status 1 when its patience has run out."""
        timer = f"faulthandler.dump_traceback_later({self.patience:g}, exit=True)"
        return f"{timer}  # BUG: {what} takes longer."

    def fail_if(self, condition: str, message: str) -> list[str]:
        return block(f"if {condition}:", self.fail(message))

    def fail(self, message: str) -> str:
        """The statement that ends the script with status 1."""
        text = quoted(BUG + message)
        if self.leaves_at_once:
            return f"print({text}, file=sys.stderr, flush=True), os._exit(1)"
        return f"sys.exit({text})"


def quoted(message: str) -> str:
    """A message of ours as a literal, which is an f-string if it has braces."""
    return f'f"{message}"' if "{" in message else f'"{message}"'


def indented(lines: Collection[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def block(head: str, *body: str) -> list[str]:
    return [head, *indented(body)]
