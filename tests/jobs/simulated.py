"""Writes the records of a job that never ran, through the agent's own reader."""

import os

import numpy as np

from loaderguard.agent.epochs import Series
from loaderguard.agent.reader import Reader
from loaderguard.protocol.records import FORMAT, PROCESS_FILE, EpochStart, Process, Sampling, Setup


def write_rank(folder, rank, world_size, length, epochs, *, is_stream=False, **options):
    """`epochs` gives, for each, this rank's batches of indices. `options` are the loader's."""
    own = os.path.join(folder, f"rank-{rank}")
    os.makedirs(own)
    process = Process(FORMAT, 0.0, "train.py", {}, rank, world_size, group=0)
    with open(os.path.join(own, PROCESS_FILE), "wb") as file:
        file.write(process.line())
    sampling = Sampling("DistributedSampler", True, False, length, True, [world_size])
    setup = Setup("DataLoader", "Images", is_stream, length, length, **options)
    setup.sampling = Sampling() if is_stream else sampling
    series, updates = Series(own, "train"), 0
    for number, batches in enumerate(epochs):
        start = EpochStart("train", number, number, setup, world_size=world_size, updates=updates)
        epoch = series.begin(start, has_readers=True)
        readers = [Reader(epoch.path, start, n, 0, None) for n in range(max(1, setup.workers))]
        for at, indices in enumerate(batches):
            reader = readers[at % len(readers)]
            reader.before(indices.tolist(), is_batched=True)
            reader.after([np.sin(indices)[:, None] * np.ones(4), indices % 10], is_batched=True)
            epoch.progress.batches = epoch.progress.updates = at + 1
        updates += epoch.progress.updates
        epoch.close(is_finished=True)


def share_of(rank, world_size, length, seed, batch_size=64):
    """A rank's batches of a shuffle that needs no memory. 7919 must not divide `length`."""
    for start in range(rank, length, world_size * batch_size):
        places = np.arange(start, min(length, start + world_size * batch_size), world_size)
        yield (places * 7919 + seed * 104_729) % length
