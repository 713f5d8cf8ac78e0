"""All that the parts of one script have to agree on."""

import functools
import itertools
from collections.abc import Collection
from dataclasses import dataclass

from ... import steps
from ...findings import Finding, Kind, Rule
from ...judge.capabilities import Capabilities
from ...judge.inspection import Inspection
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


class NoScriptError(Exception):
    """Its message says why there can be none."""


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
    is_a_rank: bool = False
    """Whether the scenario has been cut down to the steps that each rank plays."""

    @property
    def finding(self) -> Finding:
        return self.occurrence.finding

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
        starts_once = sum(each.starts_epoch for each in self.program) == 1
        reads_first = isinstance(self.program[min(2, len(self.program) - 1)], steps.Next)
        has_started = starts_once and reads_first and self.scenario.options.num_workers == 1
        if self.spawns and not has_started:
            return _SPAWN_SECONDS
        return _FILL_SECONDS * (6 if self.is_cautious else 1)

    @property
    def holds(self) -> dict[steps.Hold | steps.Delay, float]:
        """A script has no gates. It sleeps through the waits that follow, and then a little."""
        seconds = {}
        for number, hold in enumerate(self.program):
            if isinstance(hold, steps.Hold | steps.Delay):
                later = itertools.takewhile(
                    lambda each: each != steps.Release(), self.program[number:]
                )
                waits = sum(
                    # A signal and a kill each have a wait before them and another after.
                    isinstance(each, steps.Fill | steps.Pause)
                    + 2 * isinstance(each, steps.Signal | steps.KillWorker)
                    + 3 * isinstance(each, steps.Interrupt)
                    + 2 * isinstance(each, steps.TimeOut) * (self.scenario.options.timeout or 0)
                    for each in later
                )
                watched = SPIN_SECONDS if self.finding.kind is Kind.SPIN else 0
                seconds[hold] = round(waits * self.fill_seconds + hold.seconds + watched + 0.5, 1)
        return dict.fromkeys(seconds, _STUCK_SECONDS) if self.waits_on else seconds

    @property
    def waits_on(self) -> bool:
        """Whether the bug is that a timeout or Ctrl-C does not end the wait for a held read."""
        is_a_wait = isinstance(self.occurrence.step, steps.Interrupt | steps.TimeOut)
        return is_a_wait and self.finding.kind is Kind.HANG

    @property
    def has_faults(self) -> bool:
        """Whether a sound loader may raise."""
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
        signalled = (
            self.scenario.has(steps.Signal) and self.finding.rule is not Rule.DIES_OF_SIGTERM
        )
        return (
            bool(self.scenario.dataset.exiting) or signalled or self.scenario.has(steps.KillWorker)
        )

    @property
    def leaves_at_once(self) -> bool:
        """Whether to skip the exit, where another bug would hang or change the status."""
        others = [each for each in self.occurrence.result.findings if each is not self.finding]
        is_at_exit = isinstance(self.occurrence.step, steps.Exit)
        has_more = any(each.kind in (Kind.HANG, Kind.CRASH) for each in others)
        return not is_at_exit and (has_more or self.is_cautious or self.waits_on)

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
