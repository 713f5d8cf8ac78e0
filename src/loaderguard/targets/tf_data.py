"""A `tf.data` pipeline that reads through Python functions."""

from __future__ import annotations

import os
from typing import Any

os.environ["KERAS_HOME"] = os.devnull  # TensorFlow imports Keras, which would write ~/.keras.

import tensorflow as tf

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe

SAMPLE = (tf.TensorSpec([None], tf.int64), tf.TensorSpec([], tf.string))


def samples_of(dataset: Any, threads: int | None, shuffle: bool) -> Any:
    if hasattr(dataset, "read_shard"):
        return tf.data.Dataset.list_files(dataset.pattern, shuffle=shuffle).interleave(
            lambda path: tf.data.Dataset.from_generator(
                lambda path: dataset.read_shard(path.decode()), args=[path], output_signature=SAMPLE
            ),
            cycle_length=threads,
            num_parallel_calls=threads,
        )
    if not hasattr(dataset, "__getitem__"):
        return tf.data.Dataset.from_generator(dataset.__iter__, output_signature=SAMPLE)
    indices = tf.data.Dataset.range(len(dataset))
    return (indices.shuffle(len(dataset)) if shuffle else indices).map(
        lambda i: tf.numpy_function(lambda i: dataset[int(i)], [i], (tf.int64, tf.string)),
        num_parallel_calls=threads,
    )


class NumpyBatches:
    def __init__(self, batches: Any) -> None:
        self.batches = batches

    def __iter__(self) -> Any:
        return self.batches.as_numpy_iterator()


def make_loader(
    dataset: Any,
    batch_size: int,
    num_workers: int = 0,
    shuffle: bool = False,
    drop_last: bool = False,
    prefetch_factor: int = 2,
    worker_type: str = "default",
    buffer_size: int | None = None,
) -> Any:
    samples = samples_of(dataset, num_workers or None, shuffle)
    batches = (samples.prefetch(buffer_size) if buffer_size else samples).batch(
        batch_size, drop_last
    )
    return NumpyBatches(batches if worker_type == "inline" else batches.prefetch(prefetch_factor))


class TfDataAdapter(Adapter):
    contract = Contract(independent_iterators=True)
    factory = make_loader
    forwarded = (*Adapter.forwarded, "worker_type")

    def supported(self) -> dict[str, tuple[str, ...]]:
        return {
            "map": self.options_in_signature(),
            "iterable": ("batch_size", "drop_last"),  # One generator is read by one thread.
            "shards": ("batch_size", "num_workers", "shuffle", "buffer_size"),
        }


TARGET = BuiltIn(
    name="tf-data",
    adapter="TfDataAdapter",
    module="tensorflow",
    requirement="tensorflow",
    factory="tensorflow.data.Dataset",
    recipe=Recipe(embeds=("tf_data.py",)),
    preloaded=False,
)
