"""Runs every law over a job's records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...findings import Finding, Rule
from . import changes, contents, coverage, draws, epochs, evaluation, ranks, resources
from .job import Job, Loader, Role, Share
from .outcomes import Note, Outcome, Unchecked
from .position import Position
from .resume import resumed

RANKS_JUDGED_ALONE = 8
"""Every rank runs the same code, so these laws need only look at the first few."""
OF_ONE_RANK: tuple[Callable[[Share], Iterable[Outcome]], ...] = (
    coverage.short_epochs,
    coverage.workers_overlap,
    contents.swallowed_errors,
    contents.equal_samples,
    contents.parted_fields,
    contents.labels_in_another_loader,
    contents.shared_offsets,
    epochs.repeated_order,
    epochs.restarts,
    epochs.start_only,
    epochs.replayed_batches,
    changes.stale_workers,
    changes.drift,
    changes.labels_move,
    draws.repeated_draws,
    draws.frozen_draws,
    resources.growth,
    resources.copy_on_read,
    resources.waiting,
)
OF_ALL_RANKS: tuple[Callable[[Loader], Iterable[Outcome]], ...] = (
    coverage.lost_samples,
    ranks.shares_of_ranks,
    ranks.unequal_steps,
    draws.draws_by_rank,
    evaluation.evaluation,
)
_FOLLOWS_FROM = {
    Rule.RESHUFFLE: {Rule.STALE_DATASET, Rule.RESTARTED, Rule.DRAWS},
    Rule.START_ONLY: {Rule.STALE_DATASET, Rule.RESTARTED, Rule.RESHUFFLE},
    Rule.DRAWS: {Rule.RESTARTED},
    Rule.RANK_DRAWS: {Rule.DRAWS, Rule.RANKS},
    Rule.REPEATED: {Rule.SHARED_FILE},
    Rule.SAME_SAMPLE: {Rule.REPLACED, Rule.SHARED_FILE},
    Rule.REPLACED: {Rule.SHARED_FILE},
    Rule.INPUT_BOUND: {Rule.RESTARTED},
}
"""One cause can break several laws. Beside a bug of its likely cause, a finding is only a note."""


@dataclass
class Verdict:
    bugs: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            match outcome:
                case Note(finding):
                    self.notes.append(finding)
                case Unchecked(reason):
                    self.unchecked += [] if reason in self.unchecked else [reason]
                case _:
                    self.bugs.append(outcome)


def judge_jobs(jobs: Sequence[Job], before: Sequence[Position] | None = None) -> Verdict:
    """`before` is where the run stopped that the first of these jobs resumes."""
    verdict = Verdict()
    for job in jobs:
        for loader in job.loaders:
            verdict.add(without_consequences([*outcomes_of(loader)]))
        verdict.add(_limits_of(job))
    trained = [job for job in jobs if any(loader.is_trained_on for loader in job.loaders)]
    if before is not None and jobs:
        verdict.add(resumed((trained or jobs)[0], before))
    return verdict


def outcomes_of(loader: Loader) -> Iterator[Outcome]:
    for share in loader.shares[:RANKS_JUDGED_ALONE]:
        for law in OF_ONE_RANK:
            yield from law(share)
    for law_of_all in OF_ALL_RANKS:
        yield from law_of_all(loader)


def without_consequences(outcomes: Sequence[Outcome]) -> Iterator[Outcome]:
    broken = {outcome.rule for outcome in outcomes if isinstance(outcome, Finding)}
    for outcome in outcomes:
        finding = outcome.finding if isinstance(outcome, Note) else outcome
        if isinstance(finding, Unchecked) or not broken & _FOLLOWS_FROM.get(finding.rule, set()):  # type: ignore[arg-type]
            yield outcome
        elif finding is outcome:
            yield Note(replace(finding, message=f"{finding.message} (perhaps through another bug)"))


def _limits_of(job: Job) -> Iterator[Unchecked]:
    if missing := job.missing_ranks:
        yield Unchecked(
            f"there are no records of rank {_spans(missing)}, of {job.world_size} ranks"
        )
    yield from (Unchecked(what) for rank in job.ranks for what in rank.process.unseen)
    roles = {loader.role for loader in job.loaders}
    if job.is_over and Role.UNKNOWN in roles and Role.TRAINING not in roles:
        yield Unchecked("no model was seen to be updated, so training was not told from evaluation")
    for loader in job.loaders:
        used, name = loader.shares[0].used, loader.setup.dataset
        if (
            used
            and not any(e.setup.has_readers and e.readers for e in used)
            and used[0].progress.batches
        ):
            yield Unchecked(
                f"{name}: only its batches were seen, and not their indices, draws or workers"
            )
        elif used and used[0].progress.batches and not any(epoch.samples.fields for epoch in used):
            yield Unchecked(f"{name}: the contents of its samples could not be read")
        if level := max((epoch.samples.level for epoch in used), default=0):
            yield Unchecked(
                f"{name}: 1 sample in {1 << level:,} was recorded, so a rare repeat or loss may "
                "be missed"
            )
        if (
            len(loader.shares[0].training) == 1
            and not loader.shares[0].training[0].progress.replayed
        ):
            yield Unchecked(f"{name}: it was trained on for one epoch, so no epochs were compared")


def _spans(numbers: Sequence[int]) -> str:
    """Such as "1, 8-15"."""
    known = set(numbers)
    starts, ends = ([n for n in numbers if n + step not in known] for step in (-1, 1))
    return ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))
