"""Did the loader move when it should, and rest when it should?"""

from collections.abc import Iterator
from dataclasses import replace

from ... import steps
from ...core.details import Clue
from ...core.predicates import Bounded, Measure, Predicate, Returns, never
from ...datasets.spec import LONG, STRIDE
from ...findings import Finding, Kind, Rule
from ...protocol import events
from ...protocol.gates import sample_gate
from .. import history as seen
from ..history import History
from ..lifecycle import SHOWN, orphans
from .dead_thread import with_dead_thread
from .noise import printed_tracebacks

_LEAST_PATIENCE = 4.0
"""A script cannot see that every thread waits, so it waits this many seconds or more."""


def check_observations(history: History) -> Iterator[Finding]:
    for observation in history.all(seen.Observation):
        if isinstance(observation, seen.Outlived):
            files = len(history.left_in_shared_memory)
            yield with_dead_thread(orphans(observation, history.working_folder, files), history)
        if (meaning := _meaning(observation, history)) is None:
            continue
        rule, message = meaning
        step = max(0, observation.step)
        output = _last_words(history, step) if rule.kind is Kind.HANG else None
        finding = rule.broken(
            step,
            message,
            stacks=observation.stacks,
            output=output,
            predicate=_predicate_for(rule, step, history),
        )
        finding = finding.located(history.working_folder)
        if rule is Rule.STALL:
            finding = finding.with_details(seconds=round(observation.seconds, 1))
        if isinstance(observation, seen.PassedDeadline) and observation.busy:
            finding = finding.with_clues(Clue.BUSY)
        if rule is Rule.DEADLINE and history.caveat:
            finding = replace(finding, message=f"{finding.message} ({history.caveat})")
        yield with_dead_thread(finding, history)


def _last_words(history: History, step: int) -> str | None:
    """What is waited for may have died of an error. Its traceback then shows the place to fix."""
    uncaught = [
        trace for at, trace in printed_tracebacks(history) if at <= step and trace.is_uncaught
    ]
    return uncaught[-1].text[-SHOWN:].rstrip() if uncaught else None


def _meaning(observation: seen.Observation, history: History) -> tuple[Rule, str] | None:
    consumer_paused = isinstance(history.program[observation.step], steps.SupervisorStep)
    seconds = observation.seconds
    match observation:
        case seen.Deadlocked():
            return Rule.DEADLOCK, "deadlock: every thread is waiting with no timeout"
        case seen.PassedDeadline():
            return Rule.DEADLINE, f"no progress for {seconds:.0f} s"
        case seen.Overdue() if not history.has_at(observation.step, events.Raised):
            timeout = history.scenario.options.timeout
            return Rule.UNSTOPPED, f"timeout={timeout} did not end the wait for a held read"
        case seen.Slept() if not _may_sleep(history, observation.step):
            allowed = history.capabilities.contract.stall_after
            return Rule.STALL, f"slept for {seconds:.1f} s where {allowed:g} s are allowed"
        case seen.Spun(cores=cores):
            during = "the consumer paused" if consumer_paused else "waiting for a slow sample"
            return Rule.SPIN, f"used {cores:.2f} of a core for {seconds:.1f} s while {during}"
        case seen.KeptReading(reads=reads):
            rule = Rule.READ_AHEAD if consumer_paused else Rule.ENDLESS_READING
            return rule, f"still reading after {reads} samples in one step"
        case seen.PassedOutputLimit(mib=mib):
            return Rule.FLOOD, f"flooded its output with over {mib} MiB"
        case seen.PassedMemoryLimit(mib=mib):
            return Rule.MEMORY_LIMIT, f"a process grew past the memory cap of {mib} MiB"
    return None


def _predicate_for(rule: Rule, step: int, history: History) -> Predicate:
    spin = Bounded((step,), measure=Measure.WAITING_CPU_SECONDS, most=0.4)
    if isinstance(history.program[step], steps.Pause):
        spin = Bounded(measure=Measure.IDLE_CPU_SECONDS, most=0.15)
    return {
        Rule.DEADLOCK: _without_a_deadlock(history),
        Rule.STALL: Returns(history.capabilities.contract.stall_after),
        Rule.SPIN: spin,
        Rule.READ_AHEAD: never(Measure.READS_TOO_FAR),
        Rule.FLOOD: never(Measure.OUTPUT_FLOODS),
        Rule.MEMORY_LIMIT: never(Measure.PASSED_MEMORY_CAP),
    }.get(rule, _within_the_deadline(history))


def _within_the_deadline(history: History) -> Returns:
    return Returns(history.capabilities.contract.deadline(history.scenario.options.num_workers))


def _without_a_deadlock(history: History) -> Returns:
    """A fixed loader may notice a dead or stuck worker only after a bounded wait."""
    scenario = history.scenario
    is_stuck = any(isinstance(step, steps.Hold) and step.stuck for step in scenario.steps)
    if is_stuck or scenario.dataset.exiting or scenario.has(steps.KillWorker, steps.Signal):
        return _within_the_deadline(history)
    return Returns(max(_LEAST_PATIENCE, history.capabilities.contract.stall_after))


def _may_sleep(history: History, step: int) -> bool:
    """A stall that became a hang is reported as the hang.

    A loader may also notice a dead or stuck worker only after a bounded wait. From then on, the
    deadline alone applies.
    """
    holds = [hold for hold in history.scenario.steps if isinstance(hold, steps.Hold)]
    stuck = [sample_gate(hold.sample, hold.at) for hold in holds if hold.stuck]
    return any(
        (isinstance(event, seen.Deadlocked | seen.PassedDeadline) and event.step == step)
        or isinstance(event, events.WorkerDied | seen.Signalled | seen.CtrlCSent)
        or isinstance(history.program[step], steps.TimeOut)
        or _reports_a_death(event, history)
        or (isinstance(event, events.Held) and event.gate in stuck and history.is_in_a_child(event))
        for event in history.events
        if event.step <= step
    )


def _reports_a_death(event: events.Event, history: History) -> bool:
    """Where the consumer does not call the loader, only its handler of SIGCHLD can raise."""
    is_elsewhere = isinstance(history.program[event.step], steps.Fork | steps.SupervisorStep)
    return isinstance(event, events.Raised) and is_elsewhere


def check_interrupts(history: History) -> Iterator[Finding]:
    for sent in history.all(seen.CtrlCSent):
        has_gone_on = history.last_step > sent.step
        if has_gone_on and not history.has_at(sent.step, events.Interrupted, events.Raised):
            message = "the loader swallowed a Ctrl-C that came while next() waited"
            yield Rule.UNSTOPPED.broken(
                sent.step,
                message,
                "KeyboardInterrupt",
                "no error",
                predicate=_within_the_deadline(history),
            )


def check_read_ahead(history: History) -> Iterator[Finding]:
    scenario, options = history.scenario, history.scenario.options
    allowed = history.capabilities.contract.read_ahead * options.batch_size
    allowed += options.buffer_size or 0
    allowed += scenario.probe.unavoidable_read_ahead(scenario.dataset, options)
    if scenario.dataset.length > LONG:
        allowed += STRIDE * (options.num_workers + 1)
    ahead, epochs = 0, 0
    for event in history.events:
        match event:
            case events.StepBegan():
                epochs += history.program[event.step].starts_epoch
            case events.Read():
                ahead += event.stands_for
            case events.Batch():
                ahead -= len(event.arrays or event.texts)
            case seen.Idle() if ahead > allowed * max(1, epochs):
                yield Rule.READ_AHEAD.broken(
                    event.step,
                    "the loader reads on regardless of the consumer",
                    f"at most {allowed} samples ahead",
                    f"{ahead} samples ahead",
                    predicate=never(Measure.READS_TOO_FAR),
                )
                return
