"""A Keras `PyDataset`, read as `Model.fit` reads it."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Any, Iterator

os.environ["KERAS_BACKEND"] = os.environ.get("KERAS_BACKEND") or next(
    filter(find_spec, ("torch", "jax")), "tensorflow"
)
os.environ["KERAS_HOME"] = os.devnull  # The import would otherwise write ~/.keras.

import keras
from keras.src.trainers.epoch_iterator import EpochIterator

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    def __init__(self, dataset: Any, batch_size: int, **options: Any) -> None:
        super().__init__(**options)
        self.dataset, self.batch_size = dataset, batch_size

    def __len__(self) -> int:
        return -(-len(self.dataset) // self.batch_size)

    def __getitem__(self, index: int) -> Any:
        indices = range(len(self.dataset))[index * self.batch_size :][: self.batch_size]
        samples = [self.dataset[i] for i in indices]
        return None if all(sample is None for sample in samples) else {"samples": samples}


class Fit:
    """The calls of `Model.fit`, which cannot itself hand out one batch at a time.

    An epoch that is left unfinished ends its `fit`, as `stop_training` or an error does.
    """

    def __init__(self, batches: Any, shuffle: bool, built: bool) -> None:
        self.batches, self.shuffle, self.built = batches, shuffle, built
        self.between_epochs = None

    def __iter__(self) -> Iterator[Any]:
        epochs, self.between_epochs = self.between_epochs, None
        if epochs is None:
            epochs = EpochIterator(self.batches, shuffle=self.shuffle)
            if not self.built:
                next(iter(epochs), None)  # The first `fit` builds the model from one batch.
                self.built = True
            epochs.reset()
        for *_, (batch,) in epochs:
            yield batch
        self.between_epochs = epochs


def make_loader(
    dataset: Any,
    batch_size: int,
    num_workers: int,
    shuffle: bool = False,
    worker_type: str = "default",
    prefetch_factor: int | None = None,
    built: bool = False,
) -> Any:
    options = {"workers": num_workers, "use_multiprocessing": worker_type == "default"}
    if prefetch_factor:
        options["max_queue_size"] = prefetch_factor * num_workers
    return Fit(Batches(dataset, batch_size, **options), shuffle, built)


class KerasAdapter(Adapter):
    contract = Contract(independent_iterators=True)
    factory = make_loader
    forwarded = (*Adapter.forwarded, "worker_type")


TARGET = BuiltIn(
    name="keras",
    adapter="KerasAdapter",
    module="keras",
    requirement="keras",
    factory="keras.utils.PyDataset",
    recipe=Recipe(embeds=("keras_fit.py",)),
    preloaded=False,
)
