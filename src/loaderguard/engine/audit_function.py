"""`audit FILE:NAME`: decides which experiments a loader needs, and has each topic judged."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..core.errors import TargetError
from ..core.fields import as_json
from ..files.report import Report
from ..findings import Finding, Rule
from ..judge.audit import control as against
from ..judge.audit import ranks
from ..judge.audit.endings import ending_of, is_the_same_fault, own_failure
from ..judge.audit.experiments import Limits, Run, Topic, TopicResult
from ..judge.audit.outcomes import Note, Outcome, Unchecked
from ..judge.audit.summary import summary_of
from ..judge.audit.topics import laws_broken_by, with_the_control
from ..judge.status import Status
from ..render.loaders import tally_of_topics
from ..run.experiments import Experimenter
from ..run.job_report import bugs_of, report_on_job
from ..targets import Target
from . import events
from .command import Command
from .report_files import ReportFiles


class FunctionAudit(Command):
    def __init__(
        self, target: Target, limits: Limits, reports: ReportFiles, emit: events.Listener
    ) -> None:
        super().__init__(target.name, reports, emit)
        self._limits = limits
        self._topics = {topic: TopicResult(topic) for topic in Topic}
        self._runs = Experimenter(
            target, limits, lambda spent, text: emit(events.Progress(spent, limits.seconds, text))
        )
        self._cleanup.callback(self._runs.close)
        self._main: Run | None = None
        self._loader_class: str | None = None
        self._is_conclusive = False

    def _execute(self) -> Report:
        first = self._run("two epochs", workers=0)
        if not first.answer.is_built and not first.answer.workers and not first.watched:
            self._refuse_if_it_fails(first)
        self._loader_class = first.answer.loader_class
        if first.answer.workers is None:
            self._audit(None, replace(first, workers=None))
            self._skip_the_rest("the workers cannot be set; give the function a num_workers")
        else:
            workers = self._limits.workers or max(2, first.answer.workers)
            self._audit(self._control(first), self._run("two epochs", workers=workers))
            self._skip_the_rest("the loader cannot be read with no workers, or with one")
        return self._report_so_far()

    def _run(self, doing: str, **settings: object) -> Run:
        return self._runs.run(doing, loader_class=self._loader_class, **settings)

    def _control(self, first: Run) -> Run | None:
        """One worker stands in if the loader cannot do without."""
        run = self._run("two epochs", workers=0) if self._loader_class else first
        if not (run.has_read_an_epoch or run.is_too_slow):
            run = self._run("two epochs", workers=1)
        return run if run.has_read_an_epoch else None

    def _audit(self, control: Run | None, run: Run) -> None:
        self._main, topics = run, self._topics
        if control is None:
            self._refuse_if_it_fails(run)
        ending = list(ending_of(run, control, self._limits.hang_after))
        if not run.has_read_an_epoch:
            self._judge_the_data(None, run, is_whole=False)
            is_explained = topics[Topic.CONTENTS].bugs and run.answer.failure
            topics[Topic.EPOCHS].add(
                [] if is_explained else ending or [Unchecked("the loader gave no batch")]
            )
            self._skip_the_rest(f"no epoch could be read {run.label}")
            return
        # An epoch that the budget cuts short ends in a break.
        was_cut = not run.epochs[0].is_complete
        topics[Topic.EPOCHS].add(self._less_the_frameworks(ending) if was_cut else ending)
        self._is_conclusive = run.answer.is_done or was_cut
        self._judge_the_data(control, run, is_whole=True)
        if run.answer.takes_a_rank or (control and control.answer.takes_a_rank):
            topics[Topic.RANKS].add(self._ranks(control or run, run))
        topics[Topic.RANKS].skip("the function has no rank parameter, and asks no process group")
        if run.answer.is_done and not topics[Topic.EPOCHS].bugs:
            # The loader is left as it is written, as without workers a thread may do the reading.
            broken = self._run("breaks", workers=self._limits.workers, breaks=True)
            outcomes = ending_of(broken, control or run, self._limits.hang_after)
            topics[Topic.BREAK].add(self._less_the_frameworks(outcomes))
        topics[Topic.BREAK].skip(f"two epochs and the exit did not go well {run.label}")

    def _judge_the_data(self, control: Run | None, run: Run, *, is_whole: bool) -> None:
        setup = run.epochs[0].setup if run.epochs else None
        if control and setup and setup.has_worker_init and setup.is_stream:
            # That function may choose the samples, and it never ran without workers.
            one = self._run("two epochs", workers=1)
            control = one if one.has_read_an_epoch else control
        found = laws_broken_by(run) if control is None else with_the_control(run, control)
        for topic, own in found.items():
            is_checked = control is not None or topic in (Topic.DRAWS, Topic.MEMORY)
            if own or (is_whole and is_checked):
                self._topics[topic].add(own)
        if is_whole and (control is None or control.workers):
            reason = "only a run with no workers can tell whether epochs are meant to differ"
            self._topics[Topic.DRAWS].add([Unchecked(reason)])
        if is_whole and not any(epoch.probes for epoch in run.epochs):
            reason = "no dataset was found in the loader, so its memory was not measured"
            self._topics[Topic.MEMORY].add([Unchecked(reason)])

    def _ranks(self, whole: Run, run: Run) -> list[Outcome]:
        """A program may seed its ranks alike or apart, so a fault has to show either way."""
        apart = self._run_ranks(whole, run, seeds_ranks_apart=True)
        if not (faults := [found.details for found in apart if isinstance(found, Finding)]):
            return apart
        alike = self._run_ranks(whole, run, seeds_ranks_apart=False)
        confirmed = [x for x in alike if not isinstance(x, Finding) or x.details in faults]
        if any(self._topics[topic].bugs for topic in (Topic.COVERAGE, Topic.CONTENTS)):
            steps = [x for x in confirmed if isinstance(x, Finding) and x.rule is not Rule.RANKS]
            return [*steps, Unchecked("the workers' fault hides any in the ranks' shares")]
        return confirmed or [
            Unchecked("the ranks are right only if the program seeds them all alike")
        ]

    def _run_ranks(self, whole: Run, run: Run, *, seeds_ranks_apart: bool) -> list[Outcome]:
        size = self._limits.world_size or max(2, run.answer.world_size or 0)
        shared = self._run(
            f"{size} ranks",
            workers=run.workers,
            epochs=1,
            world_size=size,
            seeds_ranks_apart=seeds_ranks_apart,
        )
        if not shared.answer.is_built:
            self._refuse_if_it_fails(shared, f" on {size} ranks")
        loader = shared.loader
        if loader is None or not all(answer.epochs_read for answer in shared.answers):
            return [
                *ending_of(shared, run, self._limits.hang_after),
                Unchecked("a rank could not be read"),
            ]
        found = [*ranks.shares_of_ranks(loader)] or [*against.shares(whole, shared)]
        # Here each rank stops at its own end, so unequal counts need no hang to prove them.
        return [
            *found,
            *(x.finding if isinstance(x, Note) else x for x in ranks.unequal_steps(loader)),
        ]

    def _less_the_frameworks(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """A fault that any dataset meets after a break is for `check` to report."""
        for outcome in outcomes:
            if isinstance(outcome, Finding) and any(
                is_the_same_fault(outcome, p) for p in self._plain_faults
            ):
                assert self._main is not None
                name = str(self._main.answer.framework).partition(".")[0]
                yield Unchecked(
                    f"{outcome.message}, but {name}'s loader does that after a break with any "
                    f"dataset, which may hide yours. See `loaderguard check {name}`"
                )
            else:
                yield outcome

    @functools.cached_property
    def _plain_faults(self) -> list[Finding]:
        assert self._main is not None
        answer = self._main.answer
        if answer.framework is None:
            return []
        workers = min(2, self._limits.workers or answer.workers or 0)
        plain = self._runs.run(
            "breaks of a plain dataset",
            plain=answer.framework,
            workers=workers,
            is_persistent=answer.is_persistent and workers > 0,
            breaks=True,
        )
        return [
            x
            for x in ending_of(plain, self._main, self._limits.hang_after)
            if isinstance(x, Finding)
        ]

    def _refuse_if_it_fails(self, run: Run, where: str = "") -> None:
        if failure := own_failure(run):
            raise TargetError(f"{self._target_name}{where}: {failure}")

    def _skip_the_rest(self, reason: str) -> None:
        for result in self._topics.values():
            result.skip(reason)

    def _report_so_far(self) -> Report:
        self._skip_the_rest("the audit ended first")
        results, run = list(self._topics.values()), self._main
        checks = [result.to_json() for result in results]
        remarks = [f"{result.topic}: {reason}" for result in results for reason in result.unchecked]
        told = run.answer.set_epoch if run else []
        extra = {
            "summary": tally_of_topics(checks),
            "checks": checks,
            "notes": [
                note.to_json() for note in bugs_of(n for result in results for n in result.notes)
            ],
            "loaders": as_json([summary_of(run.loader)] if run and run.loader else []),
            "unchecked": [
                *(
                    f"whether your loop calls {name}.set_epoch: audit called it for you"
                    for name in told
                ),
                *(f"the agent met an error of its own:\n{e}" for e in self._runs.agent_errors[:1]),
            ],
        }
        versions = run.job.ranks[0].process.versions if run and run.job else {}
        bugs = (finding for result in results for finding in result.bugs)
        return report_on_job(self._target_name, bugs, remarks, extra, versions)

    def _status_of(self, report: Report) -> Status:
        if report.bugs:
            return Status.FINDINGS
        is_conclusive = self._is_conclusive and not self._runs.agent_errors
        return Status.CLEAN if is_conclusive else Status.INCONCLUSIVE
