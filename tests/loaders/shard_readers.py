"""Loaders that open real shards with the standard library."""

import json
import tarfile

from loaderguard import Adapter


def numbers_in(path):
    if path.endswith(".tar"):
        with tarfile.open(path) as tar:
            return [int(tar.extractfile(member).read()) for member in tar]
    with open(path) as lines:
        return [json.loads(line)["id"] for line in lines]


def batches(dataset, shards, batch_size):
    numbers = [number for path in shards for number in numbers_in(path)]
    for start in range(0, len(numbers), batch_size):
        yield [dataset.decode(number) for number in numbers[start : start + batch_size]]


class Tars(Adapter):
    kind, wanted = "tar", slice(None)

    def supported(self):
        return {self.kind: ("batch_size",)}

    def build(self, dataset, options):
        return batches(dataset, dataset.shards[self.wanted], options["batch_size"])


class JsonLines(Tars):
    kind = "jsonl"


class TarsButTheLast(Tars):
    wanted = slice(-1)


class JsonLinesButTheLast(JsonLines):
    wanted = slice(-1)
