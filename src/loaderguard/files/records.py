"""Reads a folder of the agent's records, also while the job is still writing them."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ..judge.audit.job import Epoch, Rank
from ..protocol import records
from .reading import Invalid, errors_in, read_bytes, require_format

_LARGEST_MIB = 256
_Version = tuple[int, int]


class _Line(msgspec.Struct, rename="pascal"):
    """A line has exactly one of these."""

    process: records.Process | None = None
    progress: records.Progress | None = None
    epoch_start: records.EpochStart | None = None
    mark: records.Mark | None = None
    read: records.Read | None = None
    probe: records.Probe | None = None
    reader_start: records.ReaderStart | None = None
    stream_end: records.StreamEnd | None = None


_DECODER = msgspec.json.Decoder(_Line)


class RecordFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged: dict[Path, str] = {}
        """The files that could not be read, and why."""
        self._epochs: dict[Path, tuple[_Version, Epoch]] = {}
        self._copied: dict[Path, _Version] = {}

    def ranks(self) -> list[Rank]:
        """One for each process that has iterated a loader. An unchanged file is not read again."""
        earlier, self._epochs, self.damaged = self._epochs, {}, {}
        found = []
        for file in sorted(self.path.rglob(records.PROCESS_FILE)):
            process, epochs = None, []
            with self._reading(file):
                process = _process_in(file)
            for path in file.parent.glob(f"*{records.EPOCH_SUFFIX}") if process else ():
                with self._reading(path):
                    version = _version_of(path)
                    is_known = path in earlier and earlier[path][0] == version
                    self._epochs[path] = earlier[path] if is_known else (version, _epoch_in(path))
                    epochs.append(self._epochs[path][1])
            if process is not None and epochs:
                found.append(
                    Rank(process, sorted(epochs, key=lambda e: (e.start.time, e.start.number)))
                )
        return found

    def batches_taken(self) -> set[tuple[Path, int]]:
        """A value that changes whenever a consumer takes a batch."""
        found = set()
        for path in self.path.rglob(f"*{records.EPOCH_SUFFIX}"):
            with contextlib.suppress(FileNotFoundError):
                found.add((path, _version_of(path)[1]))
        return found

    def agent_errors(self) -> list[str]:
        """The tracebacks with which the agent has switched itself off."""
        files = sorted(self.path.rglob(f"*{records.ERROR_SUFFIX}"))
        return list(dict.fromkeys(file.read_text(errors="replace").strip() for file in files))

    def copy_to(self, destination: Path) -> None:
        """Bring a copy up to date. The job itself never waits for a shared file system."""
        earlier, self._copied = self._copied, {}
        for path in self._files():
            copy = destination / path.relative_to(self.path)
            with contextlib.suppress(FileNotFoundError):  # The agent has dropped that epoch.
                version = _version_of(path)
                if earlier.get(copy) != version:
                    copy.parent.mkdir(exist_ok=True)
                    os.replace(shutil.copyfile(path, f"{copy}.draft"), copy)
                self._copied[copy] = version
        for copy in earlier.keys() - self._copied.keys():
            copy.unlink(missing_ok=True)

    def _files(self) -> Iterator[Path]:
        for pattern in (
            records.PROCESS_FILE,
            f"*{records.EPOCH_SUFFIX}",
            f"*{records.ERROR_SUFFIX}",
        ):
            yield from self.path.rglob(pattern)

    @contextlib.contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (Invalid, ValueError, msgspec.MsgspecError, OSError) as error:
            if path.exists():
                self.damaged[path] = str(error)


def _version_of(path: Path) -> _Version:
    """The progress is overwritten in place, perhaps within one tick of the file's clock."""
    with path.open("rb", buffering=0) as file:
        return os.fstat(file.fileno()).st_size, hash(file.read(records.PROGRESS_BYTES))


def _process_in(path: Path) -> records.Process:
    data = read_bytes(path, 1)
    with errors_in(path):
        require_format(
            msgspec.json.decode(data, type=dict[str, dict[str, object]]).get("Process", {}),
            records.FORMAT,
        )
    process = _DECODER.decode(data).process
    assert process is not None
    if not 0 <= process.rank < process.world_size <= 1 << 20:
        raise Invalid("", f"there is no rank {process.rank} of {process.world_size}")
    return process


def _epoch_in(path: Path) -> Epoch:
    data = read_bytes(path, _LARGEST_MIB)
    whole_lines = data[: data.rfind(b"\n") + 1]  # The last may be half written.
    lines = _DECODER.decode_lines(whole_lines)
    if len(lines) < 2 or lines[0].progress is None or lines[1].epoch_start is None:
        raise Invalid("", "it does not begin as an epoch's file does")
    reads = [line.read for line in lines if line.read]
    for read in reads:
        count, rest = divmod(len(bytes.fromhex(read.keys)), 8)
        sizes = {len(bytes.fromhex(digests)) for digests in read.fields.values()}
        if rest or not sizes <= {4 * count} or read.level not in range(64):
            raise Invalid("", f"the digests of batch {read.batch} are damaged")
    return Epoch(
        lines[1].epoch_start,
        lines[0].progress,
        [line.mark for line in lines if line.mark],
        reads,
        [line.probe for line in lines if line.probe],
        [line.reader_start for line in lines if line.reader_start],
        [line.stream_end for line in lines if line.stream_end],
    )
