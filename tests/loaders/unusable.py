"""Targets that no regression can be run against."""

import os
import threading

from loaderguard import Adapter

not_callable = 3


class ListsItsKinds(Adapter):
    def supported(self):
        return ("map",)


def raises(dataset, batch_size):
    raise OSError("no configuration file")


def raises_with_workers(dataset, batch_size, num_workers):
    if num_workers:
        raise KeyError("pool")
    return [[dataset[0]]]


def cannot_start_workers(dataset, batch_size, num_workers):
    return [[dataset[0]]] * (int("two") if num_workers else 1)


def fails_to_start_workers(dataset, batch_size, num_workers):
    if num_workers:
        raise ValueError("the workers did not come up")
    return [[dataset[0]]]


def hangs(dataset):
    threading.Event().wait()


def exits(dataset):
    os._exit(9)


def no_ids(dataset, batch_size):
    return [[0, 1], [2, 3]]


def not_iterable(dataset):
    return 42


def needs_more(dataset, config):
    return []
