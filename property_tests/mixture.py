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
from .epochs import DatasetSideMachine, EpochMachine, ManyEpochsMachine
from .faults import FaultMachine
from .machine import ScenarioMachine, draw_scenarios
from .resume import ResumeMachine
from .shutdown import ShutdownMachine
from .swept import SweptMachine
from .two_loaders import TwoLoadersMachine
from .variety import VarietyMachine

MACHINES: tuple[type[ScenarioMachine], ...] = (
    *(EpochMachine, ManyEpochsMachine, ShutdownMachine, FaultMachine, ResumeMachine),
    *(TwoLoadersMachine, VarietyMachine, DatasetSideMachine, SweptMachine),
    *(ChunkEpochMachine, ChunkShutdownMachine),
    *(ShardEpochMachine, ShardShutdownMachine, ShardFaultMachine),
)


def draw_from_all(capabilities: Capabilities, seed: int) -> Iterator[Scenario]:
    chance = random.Random(seed)
    machines = [machine for machine in MACHINES if machine.suits(capabilities)]
    streams = [
        draw_scenarios(machine, capabilities, chance.getrandbits(64)) for machine in machines
    ]
    while True:
        yield next(chance.choices(streams, [machine.share for machine in machines])[0])
