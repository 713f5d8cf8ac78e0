"""Jobs with one fault between ranks or loaders, or in resources. `fixed` takes the fix."""

import functools
import time

import numpy as np
import torch
from torch.utils import data
from torch.utils.data import DataLoader, DistributedSampler, Subset
from training_parts import (
    Model,
    Rows,
    Stream,
    by_worker,
    faulty,
    noisy,
    rank,
    sharded,
)

# Between ranks


@faulty("ranks", "not split by rank", ranks=2)
def ranks_have_no_sampler(fixed):
    torch.manual_seed(rank())
    rows = Rows(transform=noisy)
    loader, before = sharded(rows) if fixed else (DataLoader(rows, 8, shuffle=True), None)
    Model().fit(loader, before=before)


@faulty("ranks", "do not agree on the shares", ranks=2)
def sampler_seeded_by_rank(fixed):
    loader, set_epoch = sharded(Rows(), seed=0 if fixed else rank())
    Model().fit(loader, before=set_epoch)


@faulty("ranks", "another split", ranks=2)
def split_seeded_by_rank(fixed):
    generator = torch.Generator().manual_seed(0 if fixed else rank())
    loader, set_epoch = sharded(data.random_split(Rows(128), [96, 32], generator)[0])
    Model().fit(loader, before=set_epoch)


@faulty("ranks", "cut twice", ranks=2)
def dataset_and_sampler_both_shard(fixed):
    loader, set_epoch = sharded(Rows() if fixed else Subset(Rows(), range(rank(), 96, 2)))
    Model().fit(loader, before=set_epoch)


@faulty("ranks", "not split by rank", ranks=2)
def stream_split_only_by_worker(fixed):
    numbers = range(rank(), 128, 2) if fixed else range(128)
    Model().fit(DataLoader(Stream(lambda: by_worker(numbers)), 8, num_workers=2))


@faulty("rank-draws", "from rank to rank", ranks=2)
def generator_lacks_the_rank(fixed):
    generator = torch.Generator().manual_seed(rank() if fixed else 0)
    loader, set_epoch = sharded(Rows(transform=lambda x: x + torch.rand(4, generator=generator)))
    Model().fit(loader, before=set_epoch)


# Between loaders


@faulty("trained-on", "both trained on and evaluated")
def split_made_twice(fixed):
    first, second = (torch.Generator().manual_seed(0 if fixed else seed) for seed in (1, 2))
    train, _ = data.random_split(Rows(160, transform=noisy), [112, 48], first)
    _, held_out = data.random_split(Rows(160), [112, 48], second)
    Model().fit(DataLoader(train, 8, shuffle=True), scored=[DataLoader(held_out, 8)])


@faulty("trained-on", "both trained on and evaluated")
def slices_overlap(fixed):
    rows = Rows(160)
    train = data.TensorDataset(rows.x[:128], rows.y[:128])
    start = 128 if fixed else 112
    held_out = data.TensorDataset(rows.x[start:], rows.y[start:])
    Model().fit(DataLoader(train, 8, shuffle=True), scored=[DataLoader(held_out, 8)])


@faulty("trained-on", "both trained on and evaluated")
def oversampled_before_the_split(fixed):
    rows = Rows(160)
    order = torch.randperm(160)
    train, held_out = order[:120], order[120:]
    rare = (train if fixed else order)[rows.y[train if fixed else order] == 0]
    copies = rare[torch.randint(len(rare), (100,))]
    parts = (
        (torch.cat([train, copies]), held_out)
        if fixed
        else (torch.cat([train, copies[:80]]), torch.cat([held_out, copies[80:]]))
    )
    train, held_out = (data.TensorDataset(rows.x[part], rows.y[part]) for part in parts)
    Model().fit(DataLoader(train, 8, shuffle=True), scored=[DataLoader(held_out, 8)])


@faulty("padded-evaluation", "some samples twice", ranks=2)
def evaluation_is_padded(fixed):
    loader, set_epoch = sharded(Rows())
    held_out = Rows(21, seed=1)
    share = range(rank(), 21, 2) if fixed else DistributedSampler(held_out, shuffle=False)
    Model().fit(loader, before=set_epoch, scored=[DataLoader(held_out, 8, sampler=share)])


@faulty("partial-evaluation", "drop_last")
def evaluation_drops_its_last(fixed):
    held_out = DataLoader(Rows(21, seed=1), 8, drop_last=not fixed)
    Model().fit(DataLoader(Rows(), 8, shuffle=True), scored=[held_out])


@faulty("partial-evaluation", "only 1 rank of 2", ranks=2)
def one_rank_evaluates_its_share(fixed):
    loader, set_epoch = sharded(Rows())
    held_out = DataLoader(Rows(32, seed=1), 8) if fixed else sharded(Rows(32, seed=1))[0]
    Model().fit(loader, before=set_epoch, scored=[held_out] if rank() == 0 else [])


@faulty("random-evaluation", "not repeatable")
def evaluation_is_augmented(fixed):
    held_out = DataLoader(Rows(32, seed=1, transform=None if fixed else noisy), 8)
    Model().fit(DataLoader(Rows(transform=noisy), 8, shuffle=True), scored=[held_out])


@faulty("random-evaluation", "not repeatable")
def parts_share_one_transform(fixed):
    train, held_out = data.random_split(Rows(transform=noisy), [64, 32])
    held_out = Subset(Rows(), held_out.indices) if fixed else held_out
    Model().fit(DataLoader(train, 8, shuffle=True), 1, scored=[DataLoader(held_out, 8)])


# Resources


@faulty("census", "open files pile up")
def every_file_stays_open(fixed):
    class Files(Rows):
        def __getitem__(self, index):
            self.opened(index)
            return super().__getitem__(index)

    rows = Files(320)
    rows.opened = functools.lru_cache(32 if fixed else None)(lambda _: open(__file__))  # noqa: SIM115
    Model().fit(DataLoader(rows, 8, num_workers=1), 1)


@faulty("census", "memory grows")
def workers_fill_a_cache_and_end(fixed):
    class Decoded(Rows):
        def __getitem__(self, index):
            self.decode(index)
            return super().__getitem__(index)

    rows = Decoded(320)
    rows.decode = functools.lru_cache(32 if fixed else None)(lambda _: np.ones(1 << 19, "u1"))
    Model().fit(DataLoader(rows, 8, num_workers=1), 1)


@faulty("input-bound", "waits for Slow")
def slow_reads_and_no_workers(fixed):
    class Slow(Rows):
        def __getitem__(self, index):
            time.sleep(0.03)
            return super().__getitem__(index)

    model = Model()
    for batch in DataLoader(Slow(), 8, num_workers=6 if fixed else 0):
        time.sleep(0.01)
        model.step(batch)
