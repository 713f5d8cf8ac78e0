"""The C++ `ChunkDataset` of libtorch, through a compiled shim."""

from __future__ import annotations

import ctypes
import itertools
import threading
import weakref
from typing import Any, Iterator

from ..adapter import Adapter
from ..core.errors import TargetError
from .built_in import BuiltIn, Recipe
from .libtorch_shim import ShimError, compiled_shim

Keys = ctypes.POINTER(ctypes.c_int64)
ReadChunk = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_size_t, ctypes.POINTER(Keys), ctypes.POINTER(ctypes.c_char_p)
)
LARGEST_BATCH = 1 << 17


class SampleStore:
    """The samples stay in Python. The C++ side handles their keys."""

    def __init__(self, chunks: Any) -> None:
        self.chunks = chunks
        self.samples: dict[int, Any] = {}
        self.keys = itertools.count()
        # Each thread's last buffer must outlive the call, because C++ reads it afterwards.
        self.buffers: dict[int, Any] = {}

    def read_chunk(self, index: int, keys: Any, error: Any) -> int:
        try:
            read = {next(self.keys): sample for sample in self.chunks.read_chunk(index)}
        except Exception as failure:
            error[0] = self.buffers[threading.get_ident()] = repr(failure).encode()
            return -1
        self.samples.update(read)
        keys[0] = self.buffers[threading.get_ident()] = (ctypes.c_int64 * len(read))(*read)
        return len(read)


class ChunkLoader:
    """`iter()` is `reset()`, and dropping it runs the destructor."""

    def __init__(self, dataset: Any, batch_size: int, preloaders: int, cache: int) -> None:
        self.shim = ctypes.CDLL(str(compiled_shim()))
        self.shim.shim_error.restype = ctypes.c_char_p
        self.store, self.handle = SampleStore(dataset), ctypes.c_void_p()
        callback = ReadChunk(self.store.read_chunk)
        sizes = map(ctypes.c_size_t, (dataset.chunk_count(), preloaders, batch_size, cache))
        self.call("shim_make", ctypes.byref(self.handle), callback, *sizes)
        weakref.finalize(self, run_destructor, self.shim, self.handle, callback)

    def call(self, name: str, *arguments: Any) -> int:
        result: int = getattr(self.shim, name)(*arguments)
        if result < 0:
            raise RuntimeError(self.shim.shim_error().decode(errors="replace"))
        return result

    def __iter__(self) -> Iterator[list[Any]]:
        old = list(self.store.samples)
        self.call("shim_reset", self.handle)
        for key in old:
            self.store.samples.pop(key, None)
        return iter(self.get_batch, [])

    def get_batch(self) -> list[Any]:
        keys = (ctypes.c_int64 * LARGEST_BATCH)()
        size = self.call("shim_next", self.handle, keys, ctypes.c_size_t(LARGEST_BATCH))
        return [self.store.samples.get(key, "a sample of an earlier epoch") for key in keys[:size]]


def run_destructor(shim: Any, handle: Any, callback: Any) -> None:
    """The callback is passed in because it must live for as long as the preloaders."""
    shim.shim_destroy(handle)


def make_loader(dataset: Any, batch_size: int, num_workers: int, buffer_size: int = 2048) -> Any:
    if not num_workers:
        raise ValueError("ChunkDataset needs workers, which it calls preloaders")
    return ChunkLoader(dataset, batch_size, num_workers, buffer_size)


class LibtorchChunkAdapter(Adapter):
    factory = make_loader

    def supported(self) -> dict[str, tuple[str, ...]]:
        try:
            compiled_shim()
        except (ShimError, OSError) as error:
            raise TargetError(f"libtorch-chunk: {error}") from None
        return {"chunks": ("batch_size", "num_workers", "buffer_size")}


TARGET = BuiltIn(
    name="libtorch-chunk",
    adapter="LibtorchChunkAdapter",
    module="torch",
    requirement="torch",
    factory="torch::data::datasets::ChunkDataset",
    recipe=Recipe(embeds=("libtorch_shim.py", "libtorch_chunk.py")),
)
