"""The same orderings on a chunk dataset and a sharded reader, where the target has them."""

from .epochs import EpochMachine
from .faults import FaultMachine
from .shutdown import ShutdownMachine


class ChunkEpochMachine(EpochMachine):
    kinds = ("chunks",)


class ChunkShutdownMachine(ShutdownMachine):
    kinds = ("chunks",)


class ShardEpochMachine(EpochMachine):
    kinds = ("shards",)


class ShardShutdownMachine(ShutdownMachine):
    kinds = ("shards",)


class ShardFaultMachine(FaultMachine):
    kinds = ("shards",)
