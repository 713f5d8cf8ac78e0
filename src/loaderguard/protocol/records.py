"""What the agent records of a job. A folder of records is a stored format.

Each process that iterates a loader has a folder, with a `process.json` and a file for each epoch.
An epoch is one call of `iter(loader)`. Its file has a `Progress`, which is overwritten in place,
then an `EpochStart`, and then the lines that the process and its workers append.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from ..core.stacks import Frame

FORMAT = 1
FOLDER_VARIABLE = "LOADERGUARD_RECORDS"
PROCESS_FILE = "process.json"
EPOCH_SUFFIX = ".epoch"
ERROR_SUFFIX = ".error"
PROGRESS_BYTES = 384

FIRST_EPOCHS = 6
LAST_EPOCHS = 3
"""Only these epochs of a loader stay on disk, and the first that came out short."""
SAMPLES_KEPT = 1 << 15
"""About so many samples of an epoch are recorded, over all ranks."""


class Record:
    def line(self) -> bytes:
        # A file name that is not UTF-8 has lone surrogates, which no JSON reader takes.
        return (_encode({type(self).__name__: vars(self)}) + "\n").encode(errors="replace")


_encode = json.JSONEncoder(
    default=vars, separators=(",", ":"), check_circular=False, ensure_ascii=False
).encode


@dataclass
class Process(Record):
    format: int
    started: float
    program: str
    versions: dict[str, str]
    rank: int = 0
    world_size: int = 1
    group: int | None = None
    """The lowest rank with which it averages gradients, if its model is known to be replicated."""
    seed: int | None = None
    """A digest of the seed of its framework's global generator."""
    joins: bool = False
    """Whether it has entered a context that lets ranks take unequal numbers of steps."""
    gathers: bool = False
    trims_padding: bool = False
    """Whether it has gathered results through a library, and in the way that drops the padding."""
    unseen: list[str] = field(default_factory=list)
    """What the agent could not follow here."""


@dataclass
class Sampling:
    """What a loader's samplers promise."""

    name: str = ""
    is_random: bool = False
    replaces: bool | None = None
    """Whether an index may come twice in an epoch. None for a sampler of unknown design."""
    covers: int | None = None
    """How many samples it draws from, if that is known."""
    has_set_epoch: bool = False
    shares: list[int] = field(default_factory=list)
    """For each sampler that takes a rank's share, the number of shares."""
    pads_batches: bool = False
    """Whether a library pads the shares to whole batches, and can take the padding out again."""


@dataclass
class Setup:
    loader: str
    dataset: str
    """The names of their classes. A subset goes by the dataset that it is taken from."""
    is_stream: bool
    length: int | None = None
    base_length: int | None = None
    """The length of the dataset, and of the one under its subsets."""
    split: int = 0
    """A digest of its subsets' indices."""
    batch_size: int | None = None
    batches: int | None = None
    """`len(loader)`, if asking could have no effect."""
    drop_last: bool = False
    workers: int = 0
    is_persistent: bool = False
    has_worker_init: bool = False
    has_set_epoch: bool = False
    """Whether the dataset has one."""
    sampling: Sampling = field(default_factory=Sampling)
    has_readers: bool = True
    """Whether the samples are recorded where they are read. Otherwise only the batches are seen."""
    built_at: Frame | None = None
    reads_at: Frame | None = None


@dataclass
class Totals:
    """A loader's sums over many epochs, which outlast the files of those epochs."""

    epochs: int = 0
    batches: int = 0
    seconds: float = 0.0
    waited: float = 0.0
    peeks: int = 0
    """The epochs that were broken off after one batch or none, with no update of the model."""
    trained_on_one: int = 0
    """The epochs that were broken off after one batch, on which the model was trained."""


@dataclass
class EpochStart(Record):
    loader: str
    """A name that is the same on every rank."""
    number: int
    time: float
    setup: Setup
    before: Totals = field(default_factory=Totals)
    driven_at: Frame | None = None
    world_size: int = 1
    model: int = 0
    """The number of models that have been given an optimizer so far."""
    updates: int = 0
    """Those of the whole process, so far."""
    dataset_number: int = 0
    """It changes when the loader is rebuilt on another dataset object."""
    in_background: bool = False
    settings: dict[str, int] = field(default_factory=dict)
    """Digests of what the dataset's reading code can reach, as this process has it."""
    contents: int = 0
    """A digest of the dataset's large collections, or 0 if it has none."""


@dataclass
class Progress(Record):
    """How far the consumer has come."""

    batches: int = 0
    seconds: float = 0.0
    waited: float = 0.0
    is_finished: bool = False
    is_closed: bool = False
    """Whether it is over, finished or not."""
    has_failed: bool = False
    without_gradients: int = 0
    updates: int = 0
    """How many times a batch of this epoch was followed by an update of the model."""
    model: int = 0
    """`EpochStart.model` as of its last update. An epoch may begin before its model is built."""
    first_update: int = 0
    last_update: int = 0
    gap: int = 0
    """The batches delivered before its first and last update, and the most between two."""
    saves: list[int] = field(default_factory=list)
    """`last_update` at each of the latest checkpoints."""
    replayed: int = 0
    """The updates after its end while all of its first batches were still held."""


@dataclass
class Mark(Record):
    """The consumer's state at intervals that grow."""

    batches: int
    seconds: float
    waited: float
    descriptors: int
    descriptor_limit: int


@dataclass
class Read(Record):
    """One batch, as it was read. Lists of numbers are hexadecimal, and little-endian."""

    reader: int
    attempt: int
    """A persistent worker may begin an epoch twice. Its highest attempt is the one delivered."""
    batch: int
    samples: int
    """The reader's count, with this batch."""
    level: int
    """One sample in 2**level is recorded, chosen by `is_kept`."""
    keys: str
    """64 bits each: the index in the base dataset, or for a stream a digest of the whole sample."""
    fields: dict[str, str]
    """For each field, the CRC-32 of each sample's."""
    dropped: int = 0
    """The reader's count of samples that were None."""

    def line(self) -> bytes:
        """This is written for each batch, and the encoder would scan its digests for quotes."""
        fields = ",".join(f'{_encode(name)}:"{digests}"' for name, digests in self.fields.items())
        return (
            f'{{"Read":{{"reader":{self.reader},"attempt":{self.attempt},"batch":{self.batch},'
            f'"samples":{self.samples},"level":{self.level},"keys":"{self.keys}",'
            f'"fields":{{{fields}}},"dropped":{self.dropped}}}}}\n'
        ).encode(errors="replace")


@dataclass
class StreamEnd(Record):
    reader: int
    attempt: int
    batches: int
    samples: int


@dataclass
class Draw:
    generator: str
    before: int
    after: int


@dataclass
class Store:
    """A collection that has an item for each index, and the items of one batch."""

    name: str
    before: list[int]
    after: list[int]


@dataclass
class Copied:
    """How much of a large collection of Python objects a forked worker no longer shares."""

    attribute: str
    size: int
    copied: int
    pages: int
    """The sampled pages that `copied` is estimated from."""


@dataclass
class Trace:
    """What ran while one batch was read."""

    reads: int = 0
    caught: list[int] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)
    """By number, the reads that caught an error, and those that then read another index."""
    error: str = ""
    caught_at: Frame | None = None
    seconds: float = 0.0
    asleep: float = 0.0
    """Neither counts the wait for a core."""
    lines: list[Frame] = field(default_factory=list)
    line_seconds: list[float] = field(default_factory=list)


@dataclass
class Probe(Record):
    """A closer look at the reading of one batch. Few batches get one."""

    reader: int
    attempt: int
    batch: int
    samples: int
    pid: int = 0
    descriptors: int = 0
    descriptor_limit: int = 0
    opened: int = 0
    """The descriptors that reading this batch added."""
    memory: int = 0
    keys: list[int] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    """The bytes of each field of one sample."""
    draws: list[Draw] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    moved_files: list[str] = field(default_factory=list)
    """The open files that this worker has inherited, and whose offset moved."""
    copies: list[Copied] = field(default_factory=list)
    trace: Trace | None = None
    parted: list[str] = field(default_factory=list)
    """Two fields that the collate function put into different orders."""


@dataclass
class ReaderStart(Record):
    reader: int
    attempt: int
    settings: dict[str, int] = field(default_factory=dict)
    """As in `EpochStart`, but as the reader has them."""
    reseeds: bool = False
    """Whether the reading code can seed a generator."""
    shuffles: bool = False
    """Whether it holds a generator, or is the job's own code and can shuffle."""
    has_process_lock: bool = False
    sees_samples: bool = False
    """Whether the digests are of samples before a collate function of the job's own."""


def is_kept(key: int, level: int) -> bool:
    """A sample that is kept at one level is kept at every lower one, by every reader."""
    return not ((key + 1) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF) >> (64 - level)
