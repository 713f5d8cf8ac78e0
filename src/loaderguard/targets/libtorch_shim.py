"""A C interface to libtorch's ChunkDataset, compiled on first use and cached."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import torch

SHIM_SOURCE = r"""
#include <torch/data/worker_exception.h>  // chunk.h uses it without including it
#include <torch/data/datasets/chunk.h>

#include <cstdio>

namespace data = torch::data;
// Fills `keys` and returns their number. After an error it returns -1, and has filled `error`.
using ReadChunk = int64_t (*)(size_t chunk, int64_t** keys, char** error);

struct Reader : data::datasets::ChunkDataReader<int64_t> {
  using BatchType = ChunkType;
  Reader(ReadChunk read, size_t chunks) : read(read), chunks(chunks) {}
  ChunkType read_chunk(size_t chunk) override {
    int64_t* keys = nullptr;
    char* error = nullptr;
    int64_t count = read(chunk, &keys, &error);
    if (count < 0) throw std::runtime_error(error);
    return ChunkType(keys, keys + count);
  }
  size_t chunk_count() override { return chunks; }
  void reset() override {}
  ReadChunk read;
  size_t chunks;
};

using InOrder = data::samplers::SequentialSampler;
using Chunks = data::datasets::ChunkDataset<Reader, InOrder, InOrder>;

static thread_local std::string last_error;

template <typename Call>
static int64_t guarded(Call call) {
  try {
    return call();
  } catch (const std::exception& error) {
    last_error = error.what();
    return -1;
  }
}

extern "C" {
const char* shim_error() { return last_error.c_str(); }

int64_t shim_make(Chunks** made, ReadChunk read, size_t chunks, size_t preloaders, size_t batch,
                  size_t cache) {
  return guarded([&]() -> int64_t {
    data::datasets::ChunkDatasetOptions options(preloaders, batch, cache);
    *made = new Chunks(Reader(read, chunks), InOrder(0), InOrder(0), options);
    return 0;
  });
}

int64_t shim_reset(Chunks* dataset) {
  return guarded([&]() -> int64_t { dataset->reset(); return 0; });
}

// Returns the size of the batch, and 0 at the end of the epoch.
int64_t shim_next(Chunks* dataset, int64_t* keys, size_t room) {
  return guarded([&]() -> int64_t {
    auto batch = dataset->get_batch();
    if (!batch) return 0;
    if (batch->size() > room) throw std::runtime_error("the batch is larger than the dataset");
    std::copy(batch->begin(), batch->end(), keys);
    return batch->size();
  });
}

void shim_destroy(Chunks* dataset) { delete dataset; }
}
"""
INCLUDE_VARIABLE = "LOADERGUARD_LIBTORCH_INCLUDE"
_API = "torch/csrc/api/include"


class ShimError(Exception):
    """The message is for the user."""


def include_folders() -> list[Path]:
    """A fork's come first, so it need hold only the headers that it has changed."""
    installed = Path(torch.__file__).parent / "include"
    folders = [installed / _API, installed]
    if os.environ.get(INCLUDE_VARIABLE):
        fork = Path(os.environ[INCLUDE_VARIABLE]).resolve()
        if not any((path / "torch/data").is_dir() for path in (fork / _API, fork)):
            raise ShimError(
                f"{INCLUDE_VARIABLE}: {fork} holds neither torch/data nor {_API}/torch/data"
            )
        folders = [fork / _API, fork, *folders]
    return folders


def compiled_shim() -> Path:
    folders, libraries = include_folders(), Path(torch.__file__).parent / "lib"
    abi = int(getattr(torch._C, "_GLIBCXX_USE_CXX11_ABI", True))
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++20", "-shared", "-fPIC", "-pthread", f"-D_GLIBCXX_USE_CXX11_ABI={abi}"),
        *(f"-I{folder}" for folder in folders),
        *("-x", "c++", "-", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltorch_cpu", "-lc10"),
    ]
    key = hashlib.sha256(repr([SHIM_SOURCE, command, torch.__version__]).encode())
    for folder in folders:
        for header in sorted(folder.glob("torch/data/**/*.h")):
            key.update(header.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "loaderguard")
    library = cache / f"chunk-shim-{key.hexdigest()[:20]}.so"
    if not library.exists():
        if not shutil.which(command[0]):
            raise ShimError(
                f"there is no C++ compiler {command[0]!r}. Install one, or name it in CXX."
            )
        cache.mkdir(parents=True, exist_ok=True)
        with open(library.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                compile_into(library, command)
    return library


def compile_into(library: Path, command: list[str]) -> None:
    draft = library.with_suffix(".draft")
    done = subprocess.run(
        [*command, "-o", str(draft)], input=SHIM_SOURCE.encode(), capture_output=True
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").splitlines()
        first = [line for line in said if "error" in line][:1] or said[-1:]
        raise ShimError(" ".join(["the shim does not build against these headers:", *first]))
    draft.replace(library)
