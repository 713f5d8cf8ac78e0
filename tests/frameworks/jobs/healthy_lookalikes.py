"""Healthy jobs, each of which looks like a faulty one in some way."""

import copy
import itertools
import random

import numpy as np
import torch
from torch import nn
from torch.utils import data
from torch.utils.data import DataLoader, Subset
from training_parts import (
    Model,
    Rows,
    Stream,
    endless,
    healthy,
    noisy,
    rank,
    sharded,
)


@healthy()
def weighted_with_a_peek():
    rows = Rows(transform=noisy)
    sampler = data.WeightedRandomSampler(1.0 + rows.y, 96)
    loader, held_out = DataLoader(rows, 10, sampler=sampler, drop_last=True), Rows(96, seed=1)
    scored = DataLoader(held_out, 8)
    peeks = iter(loader), iter(scored)
    next(peeks[0]), next(peeks[1])
    Model().fit(loader, scored=[scored])


@healthy()
def equal_rows_in_both_parts():
    train, held_out = Rows(), Rows(48, seed=1)
    train.x, held_out.x = train.x.sign(), held_out.x.sign()
    Model().fit(DataLoader(train, 8, shuffle=True), scored=[DataLoader(held_out, 8)])


@healthy()
def fixed_order_and_a_seed_for_each_sample():
    class Seeded(Rows):
        def __getitem__(self, index):
            np.random.seed(index)
            return self.x[index] + np.random.rand(), self.y[index]

    order = torch.randperm(96).tolist()
    Model().fit(DataLoader(Seeded(), 8, sampler=order, num_workers=2))


@healthy()
def scores_the_training_set():
    rows = Rows(transform=noisy)
    scored = [DataLoader(rows, 7, drop_last=True), DataLoader(Subset(rows, range(40)), 8)]
    Model().fit(DataLoader(rows, 10, shuffle=True, drop_last=True), scored=scored)


@healthy()
def cross_validation():
    rows, model = Rows(), Model()
    for fold in range(3):
        torch.manual_seed(0)
        model.plain.reset_parameters()
        parts = ([n for n in range(96) if (n % 3 == fold) == held] for held in (False, True))
        train, scored = (DataLoader(rows, 8, sampler=data.SubsetRandomSampler(p)) for p in parts)
        model.score(scored)
        model.fit(train, scored=[scored])


@healthy()
def experiments_with_one_seed():
    loader = DataLoader(Rows(transform=noisy), 8, shuffle=True)
    for _ in range(3):
        torch.manual_seed(0)
        Model().fit(loader, 1)


@healthy()
def step_budget_with_accumulation():
    model, loader = Model(), DataLoader(Rows(), 8, shuffle=True, num_workers=2)
    for number, (x, y) in enumerate(itertools.islice(endless(loader), 31), 1):
        nn.functional.cross_entropy(model.net(x), y).backward()
        if number % 4 == 0:
            model.optimizer.step()


@healthy()
def several_updates_a_batch_and_a_kept_one():
    model, kept = Model(), []
    for batch in DataLoader(Rows(), 8, shuffle=True):
        kept.append(batch[1])
        for _ in range(3):
            model.step(batch)
    model.fit(DataLoader(Rows(seed=1), 8, shuffle=True))


@healthy()
def features_are_extracted_once():
    loader = DataLoader(Rows(transform=noisy), 10, shuffle=True, drop_last=True)
    Model().fit([(x.tanh(), y) for x, y in loader], 3)


@healthy()
def held_out_batches_are_drawn_once():
    held_out = list(DataLoader(Rows(24, seed=1, transform=noisy), 8))
    Model().fit(DataLoader(Rows(), 8, shuffle=True), scored=[held_out])


@healthy()
def cache_and_pseudo_labels():
    class Caching(Rows):
        def __getitem__(self, index):
            try:
                x = self.cache[index]
            except KeyError:
                x = self.cache[index] = self.x[index] * 2
            return noisy(x), self.y[index]

    rows = Caching()
    rows.cache, rows.x[::3] = {}, 0
    Model().fit(DataLoader(rows, 8, shuffle=True), 3, before=lambda _: rows.y.random_(3))


@healthy()
def bookkeeping_beside_persistent_workers():
    rows = Rows(transform=noisy)
    loader = DataLoader(rows, 8, shuffle=True, num_workers=2, persistent_workers=True)
    next(iter(loader))
    Model().fit(loader, 12, before=lambda epoch: setattr(rows, "epochs_done", epoch))


@healthy()
def mixup_and_a_sampler_that_counts_by_iterating():
    class Buckets:
        def __iter__(self):
            yield from torch.randperm(96).view(12, 8).tolist()

        def __len__(self):
            raise SystemExit("the length was asked for")

    def mixup(samples):
        x, y = data.default_collate(copy.copy(samples))
        order = torch.randperm(len(x))
        return (x + x[order]) / 2, y, y[order]

    Model().fit(DataLoader(Rows(), batch_sampler=Buckets(), collate_fn=mixup))


@healthy()
def endless_stream_with_replacement():
    stream = Stream(lambda: (random.randrange(60) for _ in itertools.count()))
    Model().fit(DataLoader(stream, 8, num_workers=2), steps=12)


@healthy()
def evaluation_between_a_batch_and_its_update():
    model, held_out = Model(), DataLoader(Rows(seed=1), 8, shuffle=True)
    for batch in DataLoader(Rows(), 4, shuffle=True):
        model.plain(next(iter(held_out))[0])
        model.step(batch)


@healthy()
def records_keep_their_latest_output():
    class Records(Rows):
        def __getitem__(self, index):
            record = self.records[index]
            record["x"] = noisy(self.x[record["row"]])
            return record["x"], self.y[index]

    rows = Records()
    rows.records = [{"row": number, "path": f"{number}.png"} for number in range(96)]
    Model().fit(DataLoader(rows, 8), 3)


@healthy()
def nominal_length_and_a_step_budget():
    class Patches(Rows):
        def __len__(self):
            return 10**6

        def __getitem__(self, _):
            return super().__getitem__(random.randrange(96))

    Model().fit(DataLoader(Patches(), 8), 3, steps=6)


@healthy()
def shards_drawn_with_replacement():
    def numbers():
        while True:
            start = 16 * random.randrange(12)
            yield from range(start, start + 16)

    Model().fit(DataLoader(Stream(numbers), 8, num_workers=2), 1, steps=20)


@healthy()
def training_set_is_scored_without_its_flip():
    flipped = Rows(transform=lambda x: x.flip(0) if random.random() < 0.5 else x)
    plain = data.TensorDataset(flipped.x, flipped.y)
    Model().fit(DataLoader(flipped, 8, shuffle=True), scored=[DataLoader(plain, 8)])


@healthy()
def indices_are_on_another_device():
    class Anywhere(Rows):
        def __getitem__(self, _):
            return super().__getitem__(random.randrange(96))

    Model().fit(DataLoader(Subset(Anywhere(), torch.arange(96, device="meta")), 8))


@healthy(ranks=2)
def training_is_padded_and_every_rank_evaluates():
    torch.manual_seed(rank())
    loader, set_epoch = sharded(Rows(97, transform=noisy))
    Model().fit(loader, before=set_epoch, scored=[DataLoader(Rows(21, seed=1), 8)])


@healthy(ranks=2)
def ranks_share_a_batch():
    torch.manual_seed(0)
    Model(replicated=False).fit(DataLoader(Rows(transform=noisy), 8, shuffle=True))


@healthy(ranks=2)
def ranks_have_data_of_their_own():
    torch.manual_seed(rank())
    rows = Rows(seed=rank(), transform=noisy)
    rows.y = torch.arange(96) % 3
    Model().fit(DataLoader(rows, 8))


@healthy(ranks=2)
def repeated_augmentation():
    class Repeating:
        def __init__(self):
            self.num_replicas, self.epoch = 2, 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            order = np.random.default_rng(self.epoch).permutation(96).repeat(2)
            return iter(order[rank() :: 2][:48].tolist())

    torch.manual_seed(rank())
    sampler = Repeating()
    Model().fit(DataLoader(Rows(transform=noisy), 8, sampler=sampler), before=sampler.set_epoch)


@healthy(ranks=2)
def whole_batches_are_padded():
    def batches(epoch):
        order = random.Random(epoch).sample([[*range(n * n, (n + 1) ** 2)] for n in range(9)], 9)
        return [*order, order[0]][rank() :: 2]

    model, rows = Model(), Rows(81)
    for epoch in range(4):
        model.fit(DataLoader(rows, batch_sampler=batches(epoch)), 1)


@healthy(ranks=2)
def uneven_ranks_under_join():
    model = Model()
    with model.net.join():
        model.fit(DataLoader(Stream(lambda: range(100 * rank(), 132 * rank() + 48)), 8), 1)
