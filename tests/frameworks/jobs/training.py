"""Small PyTorch training jobs. Each in `FAULTY` has one fault, and takes the fix if `fixed`.

`python training.py FOLDER NAME ...` runs them, each in a fork of its own, so that PyTorch is
imported only once. A name that ends in `+` is the fixed job.
"""

import copy
import functools
import itertools
import multiprocessing
import os
import random
import sys
import time

import numpy as np
import torch
import torch._dynamo  # The first optimizer would import it again in each fork.
from torch import distributed, nn
from torch.utils import data
from torch.utils.data import DataLoader, DistributedSampler, Subset, get_worker_info

FAULTY, HEALTHY, RANKS = {}, [], {}


def faulty(rule, words, ranks=1):
    def register(job):
        FAULTY[job.__name__], RANKS[job.__name__] = (rule, words), ranks
        return job

    return register


def healthy(ranks=1):
    def register(job):
        HEALTHY.append(job.__name__)
        RANKS[job.__name__] = ranks
        return job

    return register


class Rows(data.Dataset):
    """No sample says what its index is."""

    def __init__(self, length=96, seed=0, transform=None):
        made = np.random.default_rng(seed)
        self.x = torch.from_numpy(made.normal(size=(length, 4)).astype("f4"))
        self.y = torch.from_numpy(made.integers(3, size=length))
        self.transform = transform

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        x = self.x[index]
        return (self.transform(x) if self.transform else x), self.y[index]


class Stream(data.IterableDataset):
    def __init__(self, numbers, transform=None):
        self.numbers, self.rows = numbers, Rows(400, transform=transform)

    def __iter__(self):
        return (self.rows[number] for number in self.numbers())


def noisy(x):
    return x + torch.rand(4)


def by_worker(numbers):
    info = get_worker_info()
    return itertools.islice(numbers, info.id, None, info.num_workers) if info else numbers


def rank():
    return distributed.get_rank()


class Model:
    def __init__(self, replicated=True):
        self.plain = self.net = nn.Linear(4, 3)
        if replicated and distributed.is_initialized():
            self.net = nn.parallel.DistributedDataParallel(self.plain)
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=0.01)

    def step(self, batch):
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(self.net(batch[0]), batch[1]).backward()
        self.optimizer.step()

    def fit(self, loader, epochs=2, *, before=None, scored=(), steps=None):
        for epoch in range(epochs):
            if before:
                before(epoch)
            for batch in itertools.islice(loader, steps):
                self.step(batch)
            for other in scored:
                self.score(other)

    def score(self, loader):
        for x, _ in loader:
            with torch.no_grad():
                self.plain(x)


def endless(loader):
    while True:
        yield from loader


def sharded(dataset, **options):
    sampler = DistributedSampler(dataset, **options)
    return DataLoader(dataset, 8, sampler=sampler), sampler.set_epoch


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


@faulty("restarted", "started again for each step")
def new_iterator_for_each_step(fixed):
    model, loader = Model(), DataLoader(Rows(), 8, shuffle=True)
    batches = endless(loader)
    for _ in range(30):
        model.step(next(batches if fixed else iter(loader)))


@faulty("start-only", "only the start")
def budget_without_a_shuffle(fixed):
    Model().fit(DataLoader(Rows(), 8, shuffle=fixed), 3, steps=4)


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


# Healthy jobs that look like some of those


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
    batches = list(DataLoader(Rows(transform=noisy), 10, shuffle=True, drop_last=True))
    Model().fit(batches, 3)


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


def run(folder, name, number):
    job = name.rstrip("+")
    sys.argv[:] = [name]
    torch.manual_seed(0)
    if RANKS[job] > 1:
        store = f"file://{folder}/{name}.group"
        distributed.init_process_group("gloo", store, rank=number, world_size=RANKS[job])
    globals()[job](*[name.endswith("+")] if job in FAULTY else [])
    if RANKS[job] > 1:
        distributed.barrier()


def main(folder, *names):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    for name in names:
        children = []
        for number in range(RANKS[name.rstrip("+")]):
            children.append(
                multiprocessing.get_context("fork").Process(target=run, args=(folder, name, number))
            )
            children[-1].start()
        for child in children:
            child.join()
        if any(child.exitcode for child in children):
            sys.exit(f"{name} has failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
