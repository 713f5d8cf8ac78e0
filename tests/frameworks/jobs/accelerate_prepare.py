"""One rank under accelerate. It prints the samples that it got from each kind of loader."""

import itertools
import json

import torch
from accelerate import Accelerator
from torch.utils.data.datapipes.iter import IterableWrapper

from loaderguard.loader.torch import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    get_worker_info,
)

SAMPLES = range(48)


class Stream(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        return iter(SAMPLES[info.id :: info.num_workers])


def flat(batches):
    return [int(x) for batch in batches for x in batch]


def shuffled():
    return DataLoader(SAMPLES, 4, True, num_workers=2, generator=torch.Generator().manual_seed(0))


def own_share():
    return DataLoader(SAMPLES, 4, sampler=DistributedSampler(SAMPLES), num_workers=2)


def error_of(call, *arguments):
    try:
        call(*arguments)
    except RuntimeError as error:
        return str(error)
    return "no error"


def resumes(accelerator):
    saved, loaded, replaced = own_share(), own_share(), own_share()
    list(itertools.islice(saved, 2))
    loaded.load_state_dict(saved.state_dict())
    accelerator.prepare(replaced)
    return {
        "refusals": [
            error_of(replaced.state_dict),
            error_of(replaced.load_state_dict, saved.state_dict()),
            error_of(accelerator.prepare, loaded),
        ],
        "resumed unprepared": flat(loaded),
        "resumed by accelerate": flat(
            accelerator.skip_first_batches(accelerator.prepare(shuffled()), 2)
        ),
    }


if __name__ == "__main__":
    accelerator = Accelerator(cpu=True)
    loaders = {
        "map": accelerator.prepare(shuffled()),
        "stream": accelerator.prepare(DataLoader(Stream(), 4, num_workers=2)),
        # These two are not prepared, so they keep our workers.
        "own sampler": own_share(),
        "pipe": DataLoader(IterableWrapper(SAMPLES).shuffle().sharding_filter(), 4, num_workers=2),
    }
    result = {kind: flat(loader) for kind, loader in loaders.items()} | resumes(accelerator)
    accelerator.end_training()
    print(json.dumps(result | {"is ours": isinstance(loaders["map"], DataLoader)}))
