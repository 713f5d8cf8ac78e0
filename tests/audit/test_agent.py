"""The parts of the agent that need no job."""

import random

import numpy as np
import pytest

from loaderguard.agent import digests
from loaderguard.agent.lengths import length_of
from loaderguard.agent.reach import reach, settings_of
from loaderguard.loader import default_collate


@pytest.mark.parametrize(
    "sample",
    [
        lambda n: (np.full(3, n, "f4"), n),
        lambda n: {"image": np.arange(3000.0).reshape(3, -1) + n, "name": f"{n}.png", "w": n / 2},
        lambda n: (np.float32(n), n % 2 == 0),
    ],
)
def test_a_sample_has_the_same_bytes_as_its_row(sample):
    samples = [sample(n) for n in range(4)]
    assert digests.of_samples(samples) == digests.of_batch(default_collate(samples))


def test_a_view_is_digested_by_its_values():
    whole = np.arange(20_000.0).reshape(100, 200)
    first, second, again = (digests.bytes_of(whole[:, n : n + 100]) for n in (0, 1, 0))
    assert first == again != second


def test_no_property_or_address_gets_into_a_digest():
    class Lazy:
        def __init__(self, name):
            self.name, self.handle = name, object()

        @property
        def pixels(self):
            raise AssertionError

    assert digests.bytes_of(Lazy("a")) == digests.bytes_of(Lazy("a")) != digests.bytes_of(Lazy("b"))


class Buckets:
    def __init__(self):
        self.buckets, self.size, self.inner = [[1, 2, 3], [4]], 2, Iterated()

    def __iter__(self):
        raise SystemExit


class Iterated:
    def __iter__(self):
        raise SystemExit


@pytest.mark.parametrize(
    ("method", "length"),
    [
        (lambda self: len(self.buckets) * self.size, 4),
        (lambda self: sum((len(b) + self.size - 1) // self.size for b in self.buckets), 3),
        (lambda self: sum(1 for _ in self), None),
        (lambda self: len(list(self)), None),
        (lambda self: len([*self.inner]), None),
        (lambda self: sum(1 for _ in self.inner), None),
        (lambda self: random.randrange(5), None),
    ],
)
def test_a_length_is_asked_for_only_if_that_changes_nothing(method, length):
    assert length_of(type("Sampler", (Buckets,), {"__len__": method})()) == length


def test_only_what_the_reading_code_names_is_a_setting():
    class Crop:
        def __call__(self, x):
            return x[: self.size]

    class Images:
        def __getitem__(self, index):
            return self.load(index)

        def load(self, index):
            return self.transform(index)

    images = Images()
    images.transform, images.epochs_done = Crop(), 0
    images.transform.size = 3
    before = settings_of(reach({"Images": images}).objects)
    images.transform.size, images.epochs_done = 4, 1
    after = settings_of(reach({"Images": images}).objects)
    assert [name for name in after if after[name] != before[name]] == ["Images.transform.size"]


def test_an_attribute_is_not_taken_for_the_global_of_its_name():
    scope = {"x": 0, "SCALE": 2}
    exec("def read(self, index): return self.x[index] * SCALE", scope)
    rows = type("Rows", (), {"__getitem__": scope["read"]})()
    rows.x = [1]
    assert {*reach({"Rows": rows}).objects} == {"Rows", "Rows.x", "the global SCALE"}
