"""The aspects of a loader's behaviour that a baseline records, each as a function of a log.

A log lists what happened, in order. `judge/facts.py` makes one of a history, and the script of a
change writes its own and carries a copy of the function. The entries are:

    ("epoch",)                      ("read", sample, place, pid, draws)
    ("batch", samples, form)        ("call", hook, place, pid)
    ("values", leaves)              ("length", batches)
    ("error", message)              ("idle", counts)

Baselines store what these functions return under the aspect's name. If one is to return something
else, give its aspect a new name, and the old records of it are ignored.
"""

from __future__ import annotations

import collections
import re
from dataclasses import dataclass
from typing import Any, Callable, Sequence

from .descriptions import error_in_words

Log = Sequence[Sequence[Any]]


def entries(log: Log, kind: str) -> list[Sequence[Any]]:
    return [entry[1:] for entry in log if entry[0] == kind]


def delivered(log: Log) -> list[int]:
    return [sample for samples, _ in entries(log, "batch") for sample in samples]


def delivered_reads(log: Log) -> list[Sequence[Any]]:
    """By epoch and then by sample. Timing decides how far a loader gets with any other reads."""
    times = collections.Counter(delivered(log))
    reads = collections.defaultdict(list)
    for read in entries(log, "read"):
        reads[read[0]].append(read)
    turns = [(turn, n) for n in times for turn in range(min(times[n], len(reads[n])))]
    return [reads[sample][turn] for turn, sample in sorted(turns)]


def order_of_batches(log: Log) -> str:
    words = []
    for kind, *about in log:
        if kind in ("epoch", "error"):
            words.append("|" if kind == "epoch" else kind)
        elif kind == "batch":
            words.append(f"[{' '.join(map(str, about[0]))}]")
    return " ".join(words[1:])


def types_of_batches(log: Log) -> str:
    return " or ".join(sorted({form for _, form in entries(log, "batch")}))


def values_in_batches(log: Log) -> str:
    return " ".join(leaves for (leaves,) in entries(log, "values"))


def errors_raised(log: Log) -> str:
    errors = {re.sub(r"\b\d+", "N", error_in_words(text)) for (text,) in entries(log, "error")}
    return "; ".join(sorted(errors)) or "no error"


def length_given(log: Log) -> str:
    return ", ".join(f"{batches} batches" for (batches,) in entries(log, "length")) or "no length"


def calls_to_the_dataset(log: Log) -> str:
    """Calls in the background have no fixed order, and an idle worker may never get to make any."""
    reads = delivered_reads(log)
    if any(place != "the consumer" for _, place, _, _ in reads):
        busy = {pid for _, _, pid, _ in reads}
        calls = {f"reads in {place}" for _, place, _, _ in reads}
        for hook, place, pid in entries(log, "call"):
            calls |= {f"{hook}() in {place}"} if pid in busy or "process" not in place else set()
        return ", ".join(sorted(calls))
    listed = [entry[1] for entry in log if entry[0] in ("read", "call")]
    if listed == delivered(log):
        return "the consumer reads each sample that is delivered, in that order"
    return "the consumer calls " + " ".join(f"[{n}]" if str(n).isdigit() else n for n in listed)


def workers_by_sample(log: Log) -> str:
    pids = [pid for _, place, pid, _ in delivered_reads(log) if "process" in place]
    numbers = {pid: str(number) for number, pid in enumerate(dict.fromkeys(pids))}
    return "samples are read by the workers " + " ".join(map(numbers.__getitem__, pids))


def draws_from(log: Log, generator: str) -> str:
    draws = [draws for _, _, _, draws in delivered_reads(log) if generator in draws]
    return " ".join(f"{drawn[generator]:.3f}" for drawn in draws)


def batches_ahead(log: Log) -> str:
    size = max([len(samples) for samples, _ in entries(log, "batch")], default=0)
    size = size or entries(log, "idle")[0][0]["batch_size"]
    return str((len(entries(log, "read")) - len(delivered(log))) // size)


def reads_for_each_sample(log: Log) -> str:
    return f"{len(entries(log, 'read')) / len(delivered(log)):.2g}"


def count_of(log: Log, resource: str) -> str:
    return str(entries(log, "idle")[0][0][resource])


@dataclass(frozen=True)
class Aspect:
    title: str
    """The title of a change in it."""
    function: Callable[..., str]
    """An example has no log. Its result is in words already."""
    arguments: tuple[str, ...] = ()
    unit: str = ""
    """An aspect with a unit is a limit: a number that may fall, but not clearly grow."""
    noise: float = 0

    def of(self, log: Log) -> str:
        return self.function(log, *self.arguments)

    def most_allowed(self, recorded: float) -> float:
        return max(1.5 * recorded, recorded + self.noise)


def _draws(generator: str) -> Aspect:
    return Aspect(f"Reads draw other numbers from {generator}", draws_from, (generator,))


ASPECTS = {
    "order": Aspect("Other samples come in each batch", order_of_batches),
    "types": Aspect("Batches have other types, dtypes or shapes", types_of_batches),
    "values": Aspect("Batches hold other values", values_in_batches),
    "errors": Aspect("Other errors are raised", errors_raised),
    "length": Aspect("len(loader) is different", length_given),
    "calls": Aspect("The dataset is called in another way", calls_to_the_dataset),
    "workers": Aspect("Other workers read the samples", workers_by_sample),
    "random-draws": _draws("random"),
    "numpy-draws": _draws("numpy"),
    "framework-draws": _draws("the framework"),
    "read-ahead": Aspect("The loader reads further ahead", batches_ahead, (), "batches ahead", 1),
    "reads": Aspect("Samples are read more often", reads_for_each_sample, (), "reads a sample"),
    "processes": Aspect("More processes are started", count_of, ("processes",), "processes", 1),
    "threads": Aspect("More threads are started", count_of, ("threads",), "threads", 2),
    "descriptors": Aspect("More files are open", count_of, ("descriptors",), "descriptors", 8),
    "examples": Aspect("A call to the framework gives another result", str),
}
"""What says most about a change comes first."""
