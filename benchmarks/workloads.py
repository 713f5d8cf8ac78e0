"""Datasets to load, and each loader set up as its documentation advises."""

import importlib
import sys
import time
import zlib

import numpy as np

BATCH_SIZE = 32
WORKERS = 2


class Rows:
    batches = 4000

    def __init__(self, scale=1):
        self.length = int(self.batches * scale) * BATCH_SIZE
        self.stored = self.store(np.random.default_rng(0))

    def __len__(self):
        return self.length

    def store(self, generator):
        return generator.random((1024, 16), dtype="float32")

    def __getitem__(self, index):
        return self.stored[index % len(self.stored)], index


class Images(Rows):
    batches = 150

    def store(self, generator):
        return generator.random((64, 3, 224, 224), dtype="float32")


class Decode(Rows):
    """Inflates a picture, normalises it, and parses a label in pure Python."""

    batches = 60

    def store(self, generator):
        pictures = generator.integers(0, 16, (16, 3, 128, 128), dtype="uint8")
        return [zlib.compress(picture.tobytes()) for picture in pictures]

    def __getitem__(self, index):
        raw = zlib.decompress(self.stored[index % len(self.stored)])
        label = sum(byte * byte for byte in raw[:20_000]) % 10
        return np.frombuffer(raw, "uint8").reshape(3, 128, 128).astype("float32") / 15, label


class AsTensors:
    """Mixed into a workload, so that each sample's array is a tensor."""

    def store(self, generator):
        return sys.modules["torch"].from_numpy(super().store(generator))


class TensorRows(AsTensors, Rows):
    pass


class TensorImages(AsTensors, Images):
    pass


class TensorDecode(Decode):
    def __getitem__(self, index):
        picture, label = super().__getitem__(index)
        return sys.modules["torch"].from_numpy(picture), label


def stream_of(rows):
    """The same samples from an iterable dataset, for either of our loaders."""
    package = importlib.import_module("loaderguard.loader")
    is_tensor = isinstance(rows, AsTensors)
    module = importlib.import_module("torch.utils.data") if is_tensor else package

    class Stream(module.IterableDataset):
        def __len__(self):
            return len(rows)

        def __iter__(self):
            return map(rows.__getitem__, range(module.get_worker_info().id, len(rows), WORKERS))

    return Stream()


class Stuck(Rows):
    """From the second batch on, a read does not return."""

    def __getitem__(self, index):
        time.sleep(60 * (index >= BATCH_SIZE))
        return super().__getitem__(index)


def stack(samples):
    return [np.stack(field) for field in zip(*samples, strict=True)]


def plain_loop(dataset):
    for start in range(0, len(dataset), BATCH_SIZE):
        yield stack([dataset[index] for index in range(start, start + BATCH_SIZE)])


def reference(dataset):
    return importlib.import_module("loaderguard.loader").DataLoader(
        dataset, BATCH_SIZE, num_workers=WORKERS
    )


def compatible(dataset, **options):
    return importlib.import_module("loaderguard.loader.torch").DataLoader(
        dataset, BATCH_SIZE, num_workers=WORKERS, **options
    )


def own_collate(samples):
    """As users write one: it does a little, and leaves the rest to PyTorch's."""
    return sys.modules["torch"].utils.data.default_collate([sample for sample in samples if sample])


def compatible_with_own_collate(dataset):
    return compatible(dataset, collate_fn=own_collate)


def pytorch(dataset):
    return importlib.import_module("torch.utils.data").DataLoader(
        dataset, BATCH_SIZE, num_workers=WORKERS
    )


def grain_processes(dataset):
    grain = importlib.import_module("grain")
    importlib.import_module("absl.flags").FLAGS.mark_as_parsed()
    batches = (
        grain.MapDataset.source(dataset).batch(BATCH_SIZE).to_iter_dataset(grain.ReadOptions(0, 0))
    )
    return batches.mp_prefetch(grain.MultiprocessingOptions(WORKERS, per_worker_buffer_size=2))


def grain_threads(dataset):
    grain = importlib.import_module("grain")
    return (
        grain.MapDataset.source(dataset)
        .batch(BATCH_SIZE)
        .to_iter_dataset(grain.ReadOptions(WORKERS, 4))
    )


def spdl_threads(dataset):
    def read(start):
        return stack([dataset[index] for index in range(start, start + BATCH_SIZE)])

    builder = importlib.import_module("spdl.pipeline").PipelineBuilder()
    builder = builder.add_source(range(0, len(dataset), BATCH_SIZE))
    pipeline = (
        builder.pipe(read, concurrency=WORKERS, output_order="input")
        .add_sink(4)
        .build(num_threads=WORKERS)
    )
    with pipeline.auto_stop():
        yield from pipeline.get_iterator()


DATASETS = {"rows": Rows, "images": Images, "decode": Decode}
TENSOR_DATASETS = {"rows": TensorRows, "images": TensorImages, "decode": TensorDecode}
STREAMS = {"streamed rows": lambda: stream_of(Rows())}
TENSOR_STREAMS = {"streamed rows": lambda: stream_of(TensorRows())}
LOADERS = {
    "plain loop": (plain_loop, "numpy"),
    "reference": (reference, "loaderguard.loader"),
    "PyTorch-compatible": (compatible, "loaderguard.loader.torch"),
    "PyTorch-compatible, own collate_fn": (compatible_with_own_collate, "loaderguard.loader.torch"),
    "PyTorch": (pytorch, "torch.utils.data"),
    "Grain, processes": (grain_processes, "grain"),
    "Grain, threads": (grain_threads, "grain"),
    "SPDL": (spdl_threads, "spdl.pipeline"),
}
"""Each with the module to import before the clock starts."""
