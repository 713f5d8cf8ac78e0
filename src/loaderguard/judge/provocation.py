"""Did what a scenario is about really happen? If not, its pass would have checked nothing.

Each step, option and fault of a scenario asks for its own evidence.
"""

import itertools
from collections.abc import Iterator

from .. import steps
from ..protocol import events
from ..protocol.gates import line_gate, sample_gate
from .checkers.clean_up import open_blocks
from .checkers.effects import refuses_custom_argument
from .checkers.epoch_count import counts_on_rereading
from .checkers.epochs import epochs_in
from .checkers.noise import printed_tracebacks
from .checkers.randomness import LEAST_SHUFFLED
from .history import History, NoWorkerToKill, WorkersAwaited


def not_provoked(history: History) -> str | None:
    """The first thing that did not happen."""
    parts = (
        _of_steps,
        _of_the_program,
        _of_workers,
        _of_holds,
        _of_samples,
        _of_hooks,
        _of_copies,
        _of_arrays,
        _of_values,
        _of_saves,
        _of_shuffle,
        _of_interrupts,
    )
    return next((reason for part in parts for reason in part(history)), None)


def _of_steps(history: History) -> Iterator[str]:
    if not history.scenario.steps:
        yield "the scenario has no steps"
    if history.has(NoWorkerToKill):
        yield "no worker process is there to kill"
    if history.scenario.has(steps.StopStart) and not history.has(events.StartStopped):
        yield "the consumer's thread starts no worker process for an epoch"
    if history.scenario.has(steps.FailStart) and not history.has(events.StartStopped):
        yield "it does not fork two workers as an epoch starts"
    for number, step in enumerate(history.program):
        is_a_wait = isinstance(step, steps.Interrupt | steps.TimeOut)
        if is_a_wait and not history.has_at(number, events.Interrupted, events.Raised):
            yield "next() never waited for a read in the background"
    if history.scenario.has(steps.Length) and not history.has(events.LengthGiven):
        yield "the loader has no len()"
    if history.scenario.has(steps.Length) and not history.scenario.probe.is_indexed:
        yield "the len() of a loader of a stream is only a guess"
    if history.scenario.dataset.epoch_aware and not history.has(events.EpochSet):
        yield "the loader passes no set_epoch on to its dataset"


def _of_the_program(history: History) -> Iterator[str]:
    if history.scenario.has(steps.Crowd) and not history.has(events.Crowded):
        yield "the limit on open files is too low"
    if history.scenario.has(steps.Edit) and not any(e.arrays for e in history.all(events.Edited)):
        yield "its batches hold no collated array that can be written to"


def _of_workers(history: History) -> Iterator[str]:
    """Where a run is over before its first read, the preflight has shown who would read."""
    scenario, capabilities = history.scenario, history.capabilities
    options = scenario.options
    reads = list(history.all(events.Read))
    if scenario.dataset.exiting and not history.has(events.WorkerDied):
        yield "no worker process is there to end"
    in_background = any(map(history.is_in_background, reads))
    if options.num_workers and not (in_background or capabilities.has_workers):
        yield "no worker ran: the consumer read every sample itself"
    if scenario.needs_background and not in_background:
        yield "no sample was read in the background"
    in_process = capabilities.worker_processes or any(map(history.is_in_a_child, reads))
    if options.multiprocessing_context != "default" and not in_process:
        yield f"no worker process was started by {options.multiprocessing_context}"


def _of_holds(history: History) -> Iterator[str]:
    """Holds that stand next to each other are alternatives: a read held at one reaches no other."""
    held = list(history.all(events.Held))
    for number, step in enumerate(history.program):
        if isinstance(step, steps.Delay) and all(hold.gate != line_gate(number) for hold in held):
            yield f"no thread reached {step.file}:{step.line}; has the code moved?"
    for _, group in itertools.groupby(history.program, type):
        holds = [step for step in group if isinstance(step, steps.Hold)]
        gates = {sample_gate(step.sample, step.at) for step in holds}
        reached = [hold for hold in held if hold.gate in gates]
        # An asynchronous loader is cancelled at its first wait, be that for a held read or not.
        is_cancelled = history.capabilities.is_asynchronous and history.has(events.Interrupted)
        if holds and not (reached or is_cancelled):
            yield "no read reached the sample that is held"
        if any(step.stuck for step in holds) and not any(map(history.is_in_a_child, reached)):
            yield "no worker process was stuck: a thread has to be let go"
        is_let_go = (
            history.scenario.is_killed and not history.capabilities.contract.survives_signals
        )
        if is_let_go and any(step.stuck for step in holds):
            yield "the read was let go after the kill, as its contract lacks survives_signals"


def _of_samples(history: History) -> Iterator[str]:
    dataset, reads = history.scenario.dataset, list(history.all(events.Read))
    for name, samples in dataset.special_samples.items():
        if samples and not any(read.sample in samples for read in reads):
            yield f"no sample in dataset.{name} was read"
    # With no workers the point is that nothing pickles it.
    must_be_sent = dataset.unpicklable and history.scenario.options.num_workers
    if must_be_sent and not history.has(events.PickleRefused):
        yield "the unpicklable leaf never met pickle"
    if dataset.sent_late and not any(map(history.is_in_a_child, reads)):
        yield "no worker process is there to send a sample late"


def _of_hooks(history: History) -> Iterator[str]:
    dataset = history.scenario.dataset
    called = {event.name for event in history.all(events.HookCalled)}
    if dataset.has_hooks and not called:
        yield "the loader calls none of the dataset's hooks"
    if dataset.batched and "__getitems__" not in called:
        yield "the loader does not call __getitems__()"
    if dataset.failing_hook not in ("none", *called):
        yield f"the loader does not call {dataset.failing_hook}()"
    if dataset.pickling != "works" and not history.has(events.StartBroken):
        yield f"the dataset was not pickled{' twice' if dataset.pickling == 'once' else ''}"


def _of_copies(history: History) -> Iterator[str]:
    """Faults that lie in what happens to a worker's copy of the dataset."""
    dataset = history.scenario.dataset
    if dataset.shuffles == "in-set_epoch":
        if not history.has(events.EpochSet):
            yield "nothing called the dataset's set_epoch"
        if len({read.pid for read in history.all(events.Read)}) < 2:
            yield "no two processes read from copies of the dataset"
    if dataset.counts_epochs and all(len(seen) == 1 for _, seen in counts_on_rereading(history)):
        yield "no copy of the dataset was read in two epochs"
    if dataset.has_finally != "none":
        stop = next(number for number, step in enumerate(history.program) if step.shuts_down)
        if not open_blocks(history, entered_before=stop, left_before=stop):
            yield "no worker process was in the dataset's code when the shutdown began"
        if not history.has(WorkersAwaited):
            yield "no step awaits the workers"


def _of_arrays(history: History) -> Iterator[str]:
    scenario = history.scenario
    if not scenario.has(steps.Examine, steps.EditInChild):
        return
    if not any(map(history.is_in_a_child, history.all(events.Read))):
        yield "no batch came from a worker process"
    if scenario.dataset.attached == "views" and not history.has(events.ViewsSeen):
        yield "collation dropped the views that the samples carry"
    for seen in history.all(events.ArraysSeen):
        if not seen.arrays:
            yield "the kept batches hold no plain numpy array"
        if seen.read_only:
            yield "its arrays are read-only, and no run without workers shows that they need not be"
    if any(not edit.arrays for edit in history.all(events.ChildWrote)):
        yield "the kept batches hold no plain numpy array that can be written to"


def _of_values(history: History) -> Iterator[str]:
    scenario = history.scenario
    if scenario.dataset.extra != "nothing" and not history.has(events.ValuesSeen, events.Raised):
        yield "its batches do not hold the samples' extra values as numbers or texts"
    if refuses_custom_argument(history):
        yield f"the loader refuses PyTorch's kind of argument for {scenario.options.custom}"


def _of_saves(history: History) -> Iterator[str]:
    """A loader that chooses its own batch size may be elsewhere than the steps mean it to be."""
    scenario = history.scenario
    if "batch_size" in history.capabilities.options_for(scenario):
        return
    length = scenario.dataset.length
    to_the_last_batch = steps.Next(-(-length // scenario.options.batch_size))
    for number, pair in enumerate(itertools.pairwise(history.program)):
        if pair == (to_the_last_batch, steps.Save()):
            taken = sum(len(b.samples) for b in history.all(events.Batch) if b.step == number)
            if taken != length or history.has_at(number, events.EndOfEpoch):
                yield "with its own batch size, the state was not saved at the last batch"


def _of_shuffle(history: History) -> Iterator[str]:
    scenario = history.scenario
    if (
        scenario.options.seed is not None
        and not scenario.has(steps.Draw)
        and not history.capabilities.has_a_fixed_order(scenario)
    ):
        yield "its order is not promised, so two runs cannot be compared"
    if not (history.scenario.options.shuffle and history.capabilities.rebuilt_each_epoch):
        return
    orders = [epoch.samples for epoch in epochs_in(history) if len(epoch.samples) >= LEAST_SHUFFLED]
    if scenario.options.seed is None and any(a == b for a, b in itertools.pairwise(orders)):
        yield "it is built anew for each epoch, so its one order may come from a fixed seed"


def _of_interrupts(history: History) -> Iterator[str]:
    """What passes only because the contract allows it has not been checked."""
    last = len(history.program) - 1
    is_loud = any(step == last for step, _ in printed_tracebacks(history))
    if history.program[last] == steps.Exit("SIGINT") and is_loud:
        yield "Ctrl-C printed tracebacks, which a contract without quiet_on_interrupt allows"
    if steps.Signal("SIGINT", "group") in history.program and history.has(events.Raised):
        yield "a handled Ctrl-C ended the epoch, which a contract without survives_signals allows"
