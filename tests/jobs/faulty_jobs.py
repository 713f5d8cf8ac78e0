"""Each function makes a loader with one fault. `FAULTS` has its kind, and words of its report."""

import itertools
import random

import numpy as np
from framework import DataLoader, worker
from parts import (
    Annotations,
    Counting,
    Items,
    Jitter,
    PoolLoader,
    Prefetcher,
    Records,
    Stream,
    augmented,
    row,
    share,
    slowly,
)

FAULTS = {
    "unsplit": ("wrong-data", "repeated with 2 workers"),
    "unsplit_bare": ("wrong-data", "repeated with 2 workers"),
    "unsplit_augmented_and_endless": ("wrong-data", "not split properly by worker"),
    "unsplit_slow_and_wrapped": ("wrong-data", "not split properly by worker"),
    "split_after_own_shuffle": ("wrong-data", "repeated and lost"),
    "remainder_lost": ("wrong-data", "1 lost"),
    "pool_loses_remainder": ("wrong-data", "lost with 2 workers"),
    "used_up": ("wrong-data", "epoch 1 of Prefetcher is empty"),
    "shared_file": ("wrong-data", "Items.read.file"),
    "shared_file_under_noise": ("wrong-data", "Items.read.file"),
    "shared_file_made_anew": ("wrong-data", "Items.read.file"),
    "own_generator": ("wrong-data", "Items.read.generator repeat from worker to worker and"),
    "global_generator": ("wrong-data", "the global GENERATOR"),
    "seeded_by_worker_only": ("wrong-data", "Items.read.generator repeat from epoch to epoch"),
    "unknown_generator": ("wrong-data", "random values of sample"),
    "epoch_counted_in_worker": ("wrong-data", "same order"),
    "changed_in_place": ("wrong-data", "change at each read"),
    "list_of_labels": ("leak", "copy-on-read of Annotations.labels"),
    "uneven_ranks": ("wrong-data", "rank 0: 5, rank 1: 4"),
    "uneven_ranks_of_a_large_set": ("wrong-data", "different numbers of batches"),
    "ranks_not_split": ("wrong-data", "not split by rank"),
    "ranks_not_split_in_a_large_set": ("wrong-data", "not split by rank"),
    "lock_at_fork": ("hang", "with self.lock:"),
    "exit_joins_prefetcher": ("hang", "batches.put(batch)"),
    "prefetchers_pile_up": ("leak", "threads"),
    "raises_in_workers": ("wrong-error", "RuntimeError"),
}
GENERATOR = random.Random(0)


def load(dataset, batch_size=8, **options):
    return DataLoader(dataset, batch_size=batch_size, num_workers=2, **options)


def unsplit():
    return load(unsplit_bare())


def unsplit_bare():
    return Stream(lambda: range(64))


def unsplit_augmented_and_endless():
    return load(Stream(itertools.count, augmented))


def unsplit_slow_and_wrapped():
    return Prefetcher(load(Stream(lambda: range(10**6), slowly)), daemon=True, stops=True)


def split_after_own_shuffle():
    return load(Stream(lambda: share(random.sample(range(64), 64))))


def remainder_lost():
    def numbers():
        number, workers = worker()
        return range(number * (65 // workers), (number + 1) * (65 // workers))

    return load(Stream(numbers))


def pool_loses_remainder():
    return PoolLoader(Items(67), stretch=lambda length, workers: length // workers)


def used_up():
    batches = (row(number) for number in range(8))
    return Prefetcher(batches, daemon=True, stops=True)


def shared_file():
    return load(Items(200, Records(200)))


def shared_file_under_noise():
    return load(Items(200, Records(200, noise=0.1)), shuffle=True)


def shared_file_made_anew():
    records = Records(100)
    np.random.default_rng().random(400, "f4").tofile(records.stored.name)
    return load(Items(100, records))


def own_generator():
    return load(Items(64, Jitter(np.random.default_rng())), shuffle=True)


def global_generator():
    return load(Items(64, lambda number: row(number + GENERATOR.random())))


def seeded_by_worker_only():
    jitter = Jitter(random.Random(9))
    return load(Items(64, jitter), worker_init_fn=jitter.generator.seed)


def unknown_generator():
    states = itertools.accumulate(itertools.repeat(0), lambda x, _: (x * 75 + 74) % 65537)
    return load(Items(64, lambda number: row(next(states))))


def epoch_counted_in_worker():
    epochs = itertools.count()
    return load(Stream(lambda: share(random.Random(next(epochs)).sample(range(64), 64))))


def changed_in_place():
    stored = np.arange(256.0).reshape(64, 4)
    return Items(64, lambda number: np.subtract(stored[number], 1, out=stored[number]))


def list_of_labels():
    return load(Annotations(list), shuffle=True)


def uneven_ranks(rank, world_size):
    return load(Stream(lambda: share(range(rank, 65, world_size))), batch_size=8)


def uneven_ranks_of_a_large_set(rank, world_size):
    return load(Items(len(range(rank, 16_000_001, world_size)), lambda at: row(2 * at + rank)))


def ranks_not_split(rank, world_size):
    return load(Stream(lambda: share(range(64)), augmented))


def ranks_not_split_in_a_large_set(rank, world_size):
    return load(Items(20_000, augmented), batch_size=32, shuffle=True)


def lock_at_fork():
    return load(Items(64, Counting()))


def exit_joins_prefetcher():
    return Prefetcher(load(Items(400)), daemon=False, stops=False)


def prefetchers_pile_up():
    return Prefetcher([row(number) for number in range(50)], daemon=True, stops=False)


def raises_in_workers():
    def read(number):
        if worker()[1] > 1:
            raise RuntimeError("the device cannot be used after a fork")
        return row(number)

    return load(Items(64, read))
