"""Each function in `SOUND` makes a loader that looks like a faulty one in some way, and is not."""

import itertools
import multiprocessing
import os
import random
import threading

import numpy as np
from faulty_jobs import load
from framework import DataLoader, get_worker_info, worker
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

SOUND = []


def sound(function):
    SOUND.append(function.__name__)
    return function


@sound
def augmented_and_shuffled():
    return load(Items(67, augmented), shuffle=True, drop_last=True)


@sound
def rarely_augmented():
    return load(Items(200, lambda n: row(-n if random.SystemRandom().random() < 0.005 else n)))


@sound
def all_equal():
    return load(Stream(lambda: share([7] * 64)))


@sound
def each_sample_twice_and_endless():
    return load(Stream(lambda: share(n // 2 for n in itertools.count())))


@sound
def drawn_with_replacement():
    return load(Stream(lambda: (random.randrange(50) for _ in itertools.count())))


@sound
def synthetic_in_each_worker():
    return load(Stream(lambda: np.random.rand(64)))


@sound
def shuffled_alike_and_then_split():
    return load(Stream(lambda: share(random.Random(0).sample(range(64), 64))), drop_last=True)


@sound
def shuffle_buffer_with_one_seed():
    def numbers():
        generator, waiting = random.Random(0), list(share(range(64)))
        while waiting:
            yield waiting.pop(generator.randrange(len(waiting)))

    return load(Stream(numbers))


@sound
def packed_by_each_worker():
    def sums():
        mine = list(share(range(99)))
        return [sum(mine[at : at + 4]) for at in range(0, len(mine) - 3, 4)]

    return load(Stream(sums))


@sound
def split_by_worker_init():
    def take_share(number):
        get_worker_info().dataset.numbers = lambda: share(range(60))

    return load(Stream(lambda: range(64)), worker_init_fn=take_share)


@sound
def needs_a_worker():
    return load(Stream(lambda: range(get_worker_info().id, 64, get_worker_info().num_workers)))


@sound
def seeded_for_each_sample():
    def read(number):
        np.random.seed(number)
        return augmented(number)

    return load(Items(64, read))


@sound
def seeded_in_each_worker():
    jitter = Jitter(random.Random(0))
    return load(Items(64, jitter), worker_init_fn=lambda _: jitter.generator.seed(os.urandom(8)))


@sound
def names_its_worker():
    return load(Items(64, lambda number: (row(number), np.array(worker()))))


@sound
def file_under_a_lock():
    return load(Items(100, Records(100, multiprocessing.Lock(), noise=0.1)))


@sound
def lock_made_anew():
    counting = Counting()
    os.register_at_fork(after_in_child=lambda: setattr(counting, "lock", threading.Lock()))
    return load(Items(64, counting))


@sound
def array_of_labels():
    return load(Annotations(lambda labels: np.array(labels, "S")), shuffle=True)


@sound
def list_that_is_never_read():
    dataset = Items(300_000)
    dataset.paths = [f"{number:0200}" for number in range(300_000)]
    return load(dataset, shuffle=True)


@sound
def large_and_slow():
    return load(Items(10**6, slowly), shuffle=True)


@sound
def ranks_padded(rank, world_size):
    share_of = [n % 65 for n in range(rank, -(-65 // world_size) * world_size, world_size)]
    return load(Items(len(share_of), lambda at: augmented(share_of[at])), shuffle=True)


@sound
def ranks_with_data_of_their_own(rank, world_size):
    return load(Items(64, lambda number: row(1000 * rank + number)))


@sound
def ranks_that_draw_with_replacement(rank, world_size):
    return load(Stream(lambda: (random.randrange(10**6) for _ in itertools.count())))


@sound
def prefetcher_that_stops():
    return Prefetcher(load(Items(400)), daemon=True, stops=True)


@sound
def pool_of_no_framework():
    return PoolLoader(Items(67, augmented))


@sound
def generator_function(num_workers):
    yield from DataLoader(Items(), batch_size=8, num_workers=num_workers)


@sound
def bare_list():
    return [{"text": "word " * number} for number in range(40)]


@sound
def persistent_and_cut_short():
    return load(Items(10_000, augmented), shuffle=True, persistent_workers=True)
