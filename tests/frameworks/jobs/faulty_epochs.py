"""Jobs with one fault within or between epochs. Each takes the report's fix if `fixed`."""

import itertools
import multiprocessing
import os
import random

import numpy as np
import torch
from torch import nn
from torch.utils import data
from torch.utils.data import DataLoader, get_worker_info
from training_parts import (
    Model,
    Rows,
    Stream,
    by_worker,
    endless,
    faulty,
    noisy,
    sharded,
)

# Each epoch


@faulty("short-epoch", "is empty")
def generator_made_once(fixed):
    once = iter(range(64))
    Model().fit(DataLoader(Stream(lambda: range(64) if fixed else once), 8))


@faulty("short-epoch", "shorter than the first")
def sampler_pops_its_list(fixed):
    class Popping:
        left = list(range(96))  # noqa: RUF012

        def __iter__(self):
            yield from self.left
            self.left = self.left if fixed else self.left[24:]

    Model().fit(DataLoader(Rows(), 8, sampler=Popping()), 3)


@faulty("short-epoch", "leaves samples of Rows out")
def buckets_lose_their_last(fixed):
    class Buckets:
        def __len__(self):
            return self.count

        def __iter__(self):
            for start in random.sample(range(0, 96 if fixed else 72, 24), 4 if fixed else 3):
                yield from np.random.permutation(range(start, start + 24)).reshape(3, 8).tolist()

    buckets = Buckets()
    buckets.count = 12
    Model().fit(DataLoader(Rows(), batch_sampler=buckets))


@faulty("repeated", "not split properly by worker")
def stream_not_split(fixed):
    stream = Stream(lambda: by_worker(range(64)) if fixed else range(64))
    Model().fit(DataLoader(stream, 8, num_workers=2))


@faulty("short-epoch", "fewer samples than its length")
def stream_split_twice(fixed):
    class Sized(Stream):
        def __len__(self):
            return 128

    stream = Sized(lambda: by_worker(range(128) if fixed else by_worker(range(128))))
    Model().fit(DataLoader(stream, 8, num_workers=2))


@faulty("short-epoch", "fewer samples than its length")
def last_file_has_no_worker(fixed):
    class Sized(Stream):
        def __len__(self):
            return 9 * 16

    files = range(9 if fixed else 8)
    stream = Sized(lambda: (16 * file + n for file in by_worker(files) for n in range(16)))
    Model().fit(DataLoader(stream, 8, num_workers=2))


@faulty("replaced", "swallows errors")
def errors_draw_another_index(fixed):
    class Retrying(Rows):
        def __getitem__(self, index):
            while True:
                try:
                    if index % 5 == 0 and not fixed:
                        raise OSError("cannot identify image file")
                    return super().__getitem__(index)
                except OSError:
                    index = random.randrange(len(self))

    Model().fit(DataLoader(Retrying(transform=noisy), 8, shuffle=True))


@faulty("replaced", "swallows errors")
def errors_give_zeros(fixed):
    class Blanking(Rows):
        def __getitem__(self, index):
            try:
                return self.x[index] * (1 / (index % 4 + fixed)), self.y[index]
            except ZeroDivisionError:
                return torch.zeros(4), self.y[index]

    Model().fit(DataLoader(Blanking(), 8, shuffle=True, num_workers=2))


@faulty("same-sample", "each batch is one sample")
def buffer_is_reused(fixed):
    buffer = torch.empty(4)
    Model().fit(DataLoader(Rows(transform=torch.clone if fixed else buffer.copy_), 8, shuffle=True))


@faulty("same-sample", "their rows in Wrapping.x differ")
def index_wraps_early(fixed):
    class Wrapping(Rows):
        def __getitem__(self, index):
            return super().__getitem__(index % (96 if fixed else 48))

    Model().fit(DataLoader(Wrapping(), 8, shuffle=True))


@faulty("mixed", "no longer belong together")
def collate_sorts_one_field(fixed):
    class Texts(Rows):
        def __getitem__(self, index):
            return self.x[index][: 2 + index % 3], int(self.y[index])

    def collate(samples):
        ordered = sorted(samples, key=lambda sample: -len(sample[0]))
        padded = [nn.functional.pad(x, (0, 4 - len(x)), value=-1) for x, _ in ordered]
        return torch.stack(padded), torch.tensor([y for _, y in (ordered if fixed else samples)])

    Model().fit(DataLoader(Texts(), 8, shuffle=True, collate_fn=collate))


@faulty("mixed", "two loaders shuffle them apart")
def labels_have_their_own_loader(fixed):
    rows = Rows()
    inputs, labels = (DataLoader(part, 8, shuffle=True) for part in (rows.x, rows.y))
    Model().fit(DataLoader(rows, 8, shuffle=True) if fixed else zip(inputs, labels, strict=True), 1)


@faulty("shared-file", "Records.file")
def file_opened_before_the_fork(fixed):
    class Records(Rows):
        def __getitem__(self, index):
            if fixed:
                os.pread(self.file.fileno(), 16, index)
            else:
                self.file.seek(index)
                self.file.read(16)
            return super().__getitem__(index)

    records = Records()
    with open(__file__, "rb", buffering=0) as records.file:
        Model().fit(DataLoader(records, 8, num_workers=2))


# Between epochs


@faulty("reshuffle", "DistributedSampler.set_epoch", ranks=2)
def set_epoch_forgotten(fixed):
    loader, set_epoch = sharded(Rows())
    Model().fit(loader, before=set_epoch if fixed else None)


@faulty("reshuffle", "DistributedSampler.set_epoch")
def optimizer_is_never_stepped(fixed):
    model = Model()
    model.optimizer.step = lambda: None
    loader, set_epoch = sharded(Rows(), num_replicas=1, rank=0)
    model.fit(loader, before=set_epoch if fixed else None)


@faulty("reshuffle", "has the shuffled order of epoch 0")
def loader_built_with_one_seed(fixed):
    model, rows = Model(), Rows()
    for epoch in range(2):
        generator = torch.Generator().manual_seed(epoch if fixed else 0)
        model.fit(DataLoader(rows, 8, shuffle=True, generator=generator), 1)


@faulty("reshuffle", "Shuffled.set_epoch")
def stream_keeps_its_epoch(fixed):
    class Shuffled(data.IterableDataset):
        rows, epoch = Rows(), 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            for number in by_worker(np.random.default_rng(self.epoch).permutation(96)):
                yield self.rows[number]

    stream = Shuffled()
    Model().fit(DataLoader(stream, 8, num_workers=2), before=stream.set_epoch if fixed else None)


class Jitter:
    def __init__(self):
        self.generator = np.random.RandomState(0)

    def __call__(self, x):
        return x + self.generator.rand()


def reseed_jitter(_):
    seed = get_worker_info().seed % 2**32
    get_worker_info().dataset.transform.generator = np.random.RandomState(seed)


@faulty("draws", "Rows.transform.generator repeat from worker to worker and from epoch to epoch")
def generator_copied_into_workers(fixed):
    init = reseed_jitter if fixed else None
    Model().fit(DataLoader(Rows(transform=Jitter()), 8, num_workers=2, worker_init_fn=init))


@faulty("draws", "the random module repeat from epoch to epoch")
def workers_seeded_by_their_number(fixed):
    def init(number):
        random.seed(get_worker_info().seed % 2**32 if fixed else number)

    rows = Rows(transform=lambda x: x + random.random())
    Model().fit(DataLoader(rows, 8, shuffle=True, num_workers=2, worker_init_fn=init))


@faulty("draws", "is drawn once")
def augmentation_is_cached(fixed):
    class Caching(Rows):
        def __getitem__(self, index):
            if index not in self.cache:
                self.cache[index] = self.x[index] if fixed else noisy(self.x[index])
            return noisy(self.cache[index]) if fixed else self.cache[index], self.y[index]

    rows = Caching()
    rows.cache = {}
    Model().fit(DataLoader(rows, 8, shuffle=True))


@faulty("drift", "Rows.x change at each read")
def normalised_in_place(fixed):
    rows = Rows(transform=lambda x: (x.clone() if fixed else x).sub_(0.5))
    Model().fit(DataLoader(rows, 8, shuffle=True))


@faulty("stale-dataset", "Rows.transform.strength")
def persistent_workers_miss_a_setting(fixed):
    class Noise:
        def __call__(self, x):
            return x + getattr(self.strength, "value", self.strength) * torch.rand(4)

    noise = Noise()
    noise.strength = multiprocessing.Value("d") if fixed else 0

    def before(epoch):
        setattr(noise.strength, "value", epoch) if fixed else setattr(noise, "strength", epoch)

    loader = DataLoader(Rows(transform=noise), 8, num_workers=2, persistent_workers=True)
    Model().fit(loader, before=before)


@faulty("mixed", "no longer belong together")
def inputs_shuffled_without_labels(fixed):
    rows = Rows()

    def before(_):
        order = torch.randperm(96)
        rows.x, rows.y = rows.x[order], rows.y[order] if fixed else rows.y

    Model().fit(DataLoader(rows, 8), before=before)


@faulty("replayed", "replayed from memory")
def smaller_loader_is_cycled(fixed):
    model = Model()
    small = DataLoader(Rows(24, transform=noisy), 8, shuffle=True)
    large = DataLoader(Rows(160, seed=1), 8, shuffle=True)
    for batch, _ in zip(large, (endless if fixed else itertools.cycle)(small), strict=False):
        model.step(batch)


@faulty("replayed", "with the augmentation of epoch 0")
def batches_are_listed_once(fixed):
    loader = DataLoader(Rows(transform=noisy), 8, shuffle=True)
    Model().fit(loader if fixed else list(loader), 3)


@faulty("restarted", "started again for each step")
def new_iterator_for_each_step(fixed):
    model, loader = Model(), DataLoader(Rows(), 8, shuffle=True)
    batches = endless(loader)
    for _ in range(30):
        model.step(next(batches if fixed else iter(loader)))


@faulty("start-only", "only the start")
def budget_without_a_shuffle(fixed):
    Model().fit(DataLoader(Rows(), 8, shuffle=fixed), 3, steps=4)
