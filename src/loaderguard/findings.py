"""What can be wrong with a loader, and the result of one scenario."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .core.details import Clue, Details
from .core.fields import StrEnum, as_json
from .core.options import without_option_values
from .core.predicates import Predicate
from .core.stacks import Stack, place_of
from .core.timeline import Mark, MarkType
from .scenario import Scenario

__all__ = ["Finding", "Kind", "Result", "Rule", "Verdict"]


class Kind(StrEnum):
    """The symptom, as reports and baselines name it."""

    HANG = "hang"
    STALL = "stall"
    SPIN = "spin"
    OVERRUN = "overrun"
    WRONG_DATA = "wrong-data"
    WRONG_ERROR = "wrong-error"
    LEAK = "leak"
    ORPHAN = "orphan"
    CRASH = "crash"
    EXIT_NOISE = "exit-noise"
    NO_EFFECT = "no-effect"
    CHANGED = "changed"


class Rule(StrEnum):
    """Every way in which a loader can fail: its stored name, its kind, and its bug's title.

    A rule with no title gets one from the finding's details.
    """

    kind: Kind
    bug_title: str | None

    def __new__(cls, value: str, kind: Kind | None = None, title: str | None = None) -> Rule:
        assert kind is not None
        member = str.__new__(cls, value)
        member._value_, member.kind, member.bug_title = value, kind, title
        return member

    DEADLOCK = "deadlock", Kind.HANG
    DEADLINE = "deadline", Kind.HANG
    ENDLESS_READING = (
        "endless-reading",
        Kind.HANG,
        "The loader reads on for ever and delivers nothing",
    )
    SURVIVED = "survived", Kind.HANG, "A signal is swallowed"
    UNSTOPPED = "unstopped", Kind.HANG, "next() waits on"
    STALL = "stall", Kind.STALL
    SPIN = "spin", Kind.SPIN
    READ_AHEAD = "read-ahead", Kind.OVERRUN, "The loader reads ahead without limit"
    NO_SAMPLE = "no-sample", Kind.WRONG_DATA, "A batch holds no sample"
    DAMAGED = "damaged", Kind.WRONG_DATA, "A batch holds a damaged sample"
    MIXED = "mixed", Kind.WRONG_DATA, "A batch mixes parts of different samples"
    REPEATED = "repeated", Kind.WRONG_DATA, "Samples come twice in one epoch"
    OUT_OF_ORDER = "out-of-order", Kind.WRONG_DATA, "The wrong batch comes next"
    SURPLUS = "surplus", Kind.WRONG_DATA, "The epoch has a batch too many"
    BATCH_SIZE = "batch-size", Kind.WRONG_DATA, "A batch is larger than batch_size"
    SHORT_BATCH = "short-batch", Kind.WRONG_DATA, "Batches are smaller than batch_size"
    LOST_AFTER_ERROR = "lost-after-error", Kind.WRONG_DATA, "More than the failed batch is lost"
    SHORT_EPOCH = "short-epoch", Kind.WRONG_DATA, "Samples are silently missing"
    OVERWRITTEN = "overwritten", Kind.WRONG_DATA, "A delivered batch is overwritten"
    DRAWS = "draws", Kind.WRONG_DATA
    NOT_SHUFFLED = "not-shuffled", Kind.WRONG_DATA, "The samples are not shuffled"
    RESHUFFLE = "reshuffle", Kind.WRONG_DATA, "The shuffled order repeats"
    EPOCH_NUMBER = (
        "epoch-number",
        Kind.WRONG_DATA,
        "set_epoch() does not reach the dataset that is read",
    )
    RANKS = "ranks", Kind.WRONG_DATA
    UNEQUAL_RANKS = "unequal-ranks", Kind.WRONG_DATA, "The ranks get different numbers of batches"
    FOREIGN = "foreign", Kind.WRONG_DATA, "A batch of the other loader is served"
    SEED = "seed", Kind.WRONG_DATA, "One seed gives two different orders"
    SEED_IGNORED = "seed-ignored", Kind.WRONG_DATA, "Different seeds give the same order"
    SEED_DRAWS = "seed-draws", Kind.WRONG_DATA, "One seed gives different random numbers"
    VALUES = "values", Kind.WRONG_DATA
    DTYPE = "dtype", Kind.WRONG_DATA, "Values arrive in another dtype"
    AXES = "axes", Kind.WRONG_DATA, "Batches differ in their number of axes"
    RESEEDS = "reseeds", Kind.WRONG_DATA
    RESUMED_ORDER = "resumed-order", Kind.WRONG_DATA, "The order is not that of an unbroken run"
    ORDER_CHANGES = "order-changes", Kind.WRONG_DATA, "The order changes without shuffle"
    LENGTH = "length", Kind.WRONG_DATA, "len(loader) is not the number of batches"
    HOOKS = "hooks", Kind.WRONG_DATA
    SHARED_FILE = "shared-file", Kind.WRONG_DATA, "Workers share the dataset's open file"
    SHARED_BATCH = (
        "shared-batch",
        Kind.WRONG_DATA,
        "A forked child can change a batch that the consumer kept",
    )
    READ_ONLY = "read-only", Kind.WRONG_DATA, "Arrays arrive read-only"
    VIEWS_COPIED = "views-copied", Kind.WRONG_DATA, "Views of a tensor arrive as copies"
    COUNT_UNDONE = "count-undone", Kind.WRONG_DATA, "The dataset's own epoch count is put back"
    EPOCH_REPEATED = (
        "epoch-repeated",
        Kind.WRONG_DATA,
        "An epoch that was saved at its last batch is served again",
    )
    LOST_ERROR = "lost-error", Kind.WRONG_ERROR, "No error reaches the consumer"
    LOST_MESSAGE = "lost-message", Kind.WRONG_ERROR, "The error's message is lost"
    UNPROVOKED_ERROR = "unprovoked-error", Kind.WRONG_ERROR
    STILL_ANSWERS = "still-answers", Kind.WRONG_ERROR, "What has been ended raises no error"
    OLD_ERROR = "old-error", Kind.WRONG_ERROR, "An old error is raised again"
    NO_RECOVERY = "no-recovery", Kind.WRONG_ERROR, "The loader still raises"
    DIES_OF_SIGTERM = "dies-of-sigterm", Kind.WRONG_ERROR, "The loader breaks down"
    CENSUS = "census", Kind.LEAK
    TOO_MANY_WORKERS = (
        "too-many-workers",
        Kind.LEAK,
        "It starts several times the workers that were asked for",
    )
    SHARED_MEMORY = "shared-memory", Kind.LEAK, "Shared memory is left in /dev/shm"
    MEMORY_LIMIT = "memory-limit", Kind.LEAK, "A process grows past the memory cap"
    NOT_UNWOUND = "not-unwound", Kind.LEAK, "A stream's finally and with blocks never run"
    READ_KILLED = "read-killed", Kind.LEAK, "A read is killed before its grace is over"
    ORPHAN = "orphan", Kind.ORPHAN, "Workers live on"
    EXIT_STATUS = "exit-status", Kind.CRASH
    NATIVE_CRASH = "native-crash", Kind.CRASH, "A process crashes"
    DESCRIPTORS = (
        "descriptors",
        Kind.CRASH,
        "The loader closes descriptors that belong to the program",
    )
    TRACEBACK = "traceback", Kind.EXIT_NOISE
    LATE_TRANSFORM = "late-transform", Kind.EXIT_NOISE, "A read runs during exit and fails"
    FLOOD = "flood", Kind.EXIT_NOISE, "The loader floods the output"
    IGNORED_OPTION = "ignored-option", Kind.NO_EFFECT
    CHANGED = "changed", Kind.CHANGED
    # The rest are seen only in a user's own job, and each finding has its own title.
    REPLACED = "replaced", Kind.WRONG_DATA
    SAME_SAMPLE = "same-sample", Kind.WRONG_DATA
    DRIFT = "drift", Kind.WRONG_DATA
    STALE_DATASET = "stale-dataset", Kind.WRONG_DATA
    REPLAYED = "replayed", Kind.WRONG_DATA
    RESTARTED = "restarted", Kind.WRONG_DATA
    START_ONLY = "start-only", Kind.WRONG_DATA
    RANK_DRAWS = "rank-draws", Kind.WRONG_DATA
    TRAINED_ON = "trained-on", Kind.WRONG_DATA
    PADDED_EVALUATION = "padded-evaluation", Kind.WRONG_DATA
    PARTIAL_EVALUATION = "partial-evaluation", Kind.WRONG_DATA
    RANDOM_EVALUATION = "random-evaluation", Kind.WRONG_DATA
    RESUME = "resume", Kind.WRONG_DATA
    INPUT_BOUND = "input-bound", Kind.STALL

    def broken(
        self,
        step: int,
        message: str,
        expected: str | None = None,
        received: str | None = None,
        *,
        stacks: Sequence[Stack] = (),
        output: str | None = None,
        advice: str | None = None,
        predicate: Predicate | None = None,
        **details: Any,
    ) -> Finding:
        """The finding that this rule was broken. `details` are the fields of `Details`."""
        evidence = expected, received, list(stacks), output
        return Finding(
            self.kind,
            step,
            message,
            *evidence,
            self,
            Details(**details),
            advice,
            predicate=predicate,
        )


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    KNOWN = "known"
    INCONCLUSIVE = "inconclusive"
    UNSUPPORTED = "unsupported"

    @property
    def was_run(self) -> bool:
        return self in (Verdict.PASS, Verdict.FAIL, Verdict.KNOWN)


@dataclass(frozen=True)
class Finding:
    kind: Kind
    step: int
    """A number in the scenario's program."""
    message: str
    expected: str | None = None
    received: str | None = None
    stacks: list[Stack] = field(default_factory=list)
    output: str | None = None
    """What the subject printed, where that is the evidence."""
    rule: Rule | None = None
    """None only in an old report whose message this version does not know."""
    details: Details = field(default_factory=Details)
    advice: str | None = None
    """The usual fix, where the cause is in the user's own code."""
    summary: str | None = None
    """The message without its place, if it names one."""
    predicate: Predicate | None = field(default=None, compare=False)
    """What a script of this finding tests. A report leaves it out, as it has the script itself."""

    def with_details(self, **changes: Any) -> Finding:
        return replace(self, details=replace(self.details, **changes))

    def with_clues(self, *clues: Clue) -> Finding:
        return self.with_details(clues=[*self.details.clues, *clues])

    def located(self, folder: str) -> Finding:
        """The finding with its place in its message, as seen from `folder`."""
        frame = place_of(self.stacks)
        if frame is None:
            return self
        message = f"{self.message}, at {frame.seen_from(folder)}"
        return replace(self, message=message, summary=self.message)

    @property
    def place(self) -> str | None:
        """The loader's file and function."""
        frame = place_of(self.stacks)
        return None if frame is None else frame.name

    @property
    def live_stacks(self) -> list[Stack]:
        """The stacks, unless they only repeat a traceback in `output`."""
        return [] if self.output and self.kind is not Kind.HANG else self.stacks

    def to_json(self, *, for_a_report: bool = False) -> dict[str, Any]:
        data = {**as_json(self), "place": self.place, "about": self.details.words}
        del data["predicate"]
        if self.predicate and not for_a_report:
            data["predicate"] = self.predicate.to_json()
        return data

    @staticmethod
    def from_json(data: dict[str, Any]) -> Finding:
        stacks = [Stack.from_json(stack) for stack in data["stacks"]]
        texts = ("message", "expected", "received", "output", "advice", "summary")
        return Finding(
            Kind(data["kind"]),
            data["step"],
            stacks=stacks,
            rule=data["rule"] and Rule(data["rule"]),
            details=Details.from_json(data["details"]),
            predicate=Predicate.from_json(data["predicate"]) if "predicate" in data else None,
            **{name: data[name] for name in texts},
        )


@dataclass(frozen=True)
class Result:
    regression: str
    scenario: Scenario
    verdict: Verdict
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    reason: str | None = None
    """Why it is unsupported, inconclusive or known. Otherwise, what could not be checked."""
    timeline: list[Mark] = field(default_factory=list)
    """The timeline is empty unless there is a finding."""
    skipped: float = 0.0
    """The seconds of sleep that were skipped, which `seconds` leaves out."""
    facts: dict[str, str] = field(default_factory=dict, compare=False)
    """What the loader did, by aspect, for a baseline's record. A report leaves these out."""

    @property
    def id(self) -> str:
        return f"{self.regression}/{self.scenario.name}"

    @property
    def scenario_id(self) -> str:
        """The result's id without the values of `--option` that it was run with."""
        return without_option_values(self.id)

    def to_json(self, *, for_a_report: bool = False) -> dict[str, Any]:
        return {
            "id": self.id,
            "regression": self.regression,
            "verdict": self.verdict.value,
            "seconds": round(self.seconds, 3),
            "reason": self.reason,
            "findings": [finding.to_json(for_a_report=for_a_report) for finding in self.findings],
            "scenario": self.scenario.to_json(),
            "timeline": as_json(self.timeline),
            "skipped": self.skipped,
            **({} if for_a_report else {"facts": self.facts}),
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> Result:
        """For data that `to_json` wrote. Nothing is checked."""
        return Result(
            data["regression"],
            Scenario.from_json(data["scenario"]),
            Verdict(data["verdict"]),
            data["seconds"],
            [Finding.from_json(finding) for finding in data["findings"]],
            data["reason"],
            [Mark(**{**mark, "what": MarkType(mark["what"])}) for mark in data["timeline"]],
            data.get("skipped", 0.0),
            data.get("facts", {}),
        )
