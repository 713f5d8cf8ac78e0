"""Did the loader move when it should, and rest when it should?"""

from collections.abc import Iterator

from .. import steps
from ..capabilities import Capabilities
from ..findings import Finding, Kind, Rule
from ..history import Event, History, Sighting
from ..stacks import place_of
from ..subject.link import sample_gate
from ..subject.probe import LONG, STRIDE

_NEW_EPOCH = (steps.Iter, steps.Reset, steps.Fork)


def check_sightings(history: History, target: Capabilities) -> Iterator[Finding]:
    hung_steps = {each.step for each in history.sightings if each.what in ("deadlock", "deadline")}
    # A loader may learn of a worker's death from a bounded poll. Only the deadline applies then.
    death = history.first("killed", "signalled") or _first_stuck(history)
    for sighting in history.sightings:
        excused = sighting.step in hung_steps or (death is not None and sighting.step >= death.step)
        if sighting.what == "leak" or (sighting.what == "stall" and excused):
            continue
        kind, message = _meaning(sighting, history.scenario.program[sighting.step], target)
        if sighting.what == "orphans" and history.left_in_shared_memory:
            message += f", and {len(history.left_in_shared_memory)} shared-memory file(s)"
        if place := place_of(sighting.stacks):
            message += f", at {place}"
        if sighting.what == "deadline" and history.caveat:
            message += f" ({history.caveat})"
        rule = next((each for each in Rule if each == sighting.what), None)
        yield Finding(kind, max(0, sighting.step), message, stacks=sighting.stacks, rule=rule)


def _first_stuck(history: History) -> Event | None:
    """It is waited for, within bounds, before it is killed."""
    consumer = history.events[0].pid
    holds = [step for step in history.scenario.steps if isinstance(step, steps.Hold)]
    gates = [sample_gate(hold.sample, hold.at) for hold in holds if hold.stuck]
    held = history.of_kind("held")
    return next((each for each in held if each["gate"] in gates and each.pid != consumer), None)


def _meaning(sighting: Sighting, step: steps.Step, target: Capabilities) -> tuple[Kind, str]:
    seconds, amount = sighting.seconds, sighting.amount
    consumer_paused = isinstance(step, steps.SupervisorStep)
    match sighting.what:
        case "deadlock":
            return Kind.HANG, "deadlock: every thread is waiting with no timeout"
        case "deadline":
            return Kind.HANG, f"no progress for {seconds:.0f} s"
        case "stall":
            return (
                Kind.STALL,
                f"slept for {seconds:.1f} s where {target.contract.stall_after:g} s are allowed",
            )
        case "spin":
            during = "the consumer paused" if consumer_paused else "waiting for a slow sample"
            return Kind.SPIN, f"used {amount:.2f} of a core for {seconds:.1f} s while {during}"
        case "runaway":
            return (
                Kind.OVERRUN if consumer_paused else Kind.HANG,
                f"still reading after {amount:.0f} samples in one step",
            )
        case "flood":
            return Kind.EXIT_NOISE, f"flooded its output with over {amount:.0f} MiB"
        case "glut":
            return Kind.LEAK, f"a process grew past the memory cap of {amount:.0f} MiB"
        case "orphans" | "leak":
            return Kind.ORPHAN, f"{amount:.0f} process(es) outlived the program"


def check_read_ahead(history: History, target: Capabilities) -> Iterator[Finding]:
    scenario = history.scenario
    allowed = target.contract.read_ahead * scenario.options.batch_size + (
        scenario.options.buffer_size or 0
    )
    if scenario.dataset.kind == "chunks":
        allowed += scenario.dataset.piece_size * (scenario.options.num_workers + 1)
    if scenario.dataset.length > LONG:
        allowed += STRIDE * (scenario.options.num_workers + 1)
    program = scenario.program
    ahead, epochs = 0, 0
    for event in history.events:
        if event.kind == "step" and isinstance(program[event.step], _NEW_EPOCH):
            epochs += 1
        elif event.kind == "read":
            ahead += event.data.get("stands_for", 1)
        elif event.kind == "batch":
            ahead -= len(event["arrays"] or event["texts"])
        elif event.kind == "filled" and ahead > allowed * max(1, epochs):
            message = "the loader reads on regardless of the consumer"
            yield Finding(
                Kind.OVERRUN,
                event.step,
                message,
                f"at most {allowed} samples ahead",
                f"{ahead} samples ahead",
            )
            return
