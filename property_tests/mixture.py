"""Every state machine, and a stream that takes turns among them."""

import random
from collections.abc import Iterator

from loaderguard.judge.capabilities import Capabilities
from loaderguard.scenario import Scenario

from .buffered import (
    ChunkEpochMachine,
    ChunkShutdownMachine,
    ShardEpochMachine,
    ShardFaultMachine,
    ShardShutdownMachine,
)
from .epochs import EpochMachine, ManyEpochsMachine
from .faults import FaultMachine
from .machine import ScenarioMachine, draw_scenarios
from .resume import ResumeMachine
from .shutdown import ShutdownMachine
from .variety import VarietyMachine

SHARES: dict[type[ScenarioMachine], int] = {
    EpochMachine: 4,
    ManyEpochsMachine: 2,
    ResumeMachine: 2,
    ShutdownMachine: 8,
    FaultMachine: 3,
    VarietyMachine: 1,
    ChunkEpochMachine: 2,
    ChunkShutdownMachine: 1,
    ShardEpochMachine: 1,
    ShardShutdownMachine: 2,
    ShardFaultMachine: 2,
}


def draw_from_all(capabilities: Capabilities, seed: int) -> Iterator[Scenario]:
    chance = random.Random(seed)
    machines = [machine for machine in SHARES if machine.suits(capabilities)]
    streams = [
        draw_scenarios(machine, capabilities, chance.getrandbits(64)) for machine in machines
    ]
    while True:
        yield next(chance.choices(streams, [SHARES[machine] for machine in machines])[0])
