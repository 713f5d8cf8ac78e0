"""One rank under accelerate. It prints the samples that it got from each kind of loader."""

import json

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


if __name__ == "__main__":
    accelerator = Accelerator(cpu=True)
    loaders = {
        "map": accelerator.prepare(DataLoader(SAMPLES, 4, shuffle=True, num_workers=2)),
        "stream": accelerator.prepare(DataLoader(Stream(), 4, num_workers=2)),
        # These two are not prepared, so they keep our workers.
        "own sampler": DataLoader(SAMPLES, 4, sampler=DistributedSampler(SAMPLES), num_workers=2),
        "pipe": DataLoader(IterableWrapper(SAMPLES).shuffle().sharding_filter(), 4, num_workers=2),
    }
    result = {kind: [int(x) for batch in each for x in batch] for kind, each in loaders.items()}
    accelerator.end_training()
    print(json.dumps(result | {"is ours": isinstance(loaders["map"], DataLoader)}))
