"""`python training.py FOLDER NAME ...` runs small jobs. A name that ends in `+` is the fixed job.

Each runs in a fork of its own, so that PyTorch is imported only once.
"""

import multiprocessing
import os
import sys

import faulty_epochs  # noqa: F401
import faulty_ranks_and_loaders  # noqa: F401
import healthy_lookalikes  # noqa: F401
import torch
import torch._dynamo  # The first optimizer would import it again in each fork.
from torch import distributed
from training_parts import FAULTY, JOBS, RANKS


def run(folder, name, number):
    job = name.rstrip("+")
    sys.argv[:] = [name]
    torch.manual_seed(0)
    if RANKS[job] > 1:
        store = f"file://{folder}/{name}.group"
        distributed.init_process_group("gloo", store, rank=number, world_size=RANKS[job])
    JOBS[job](*[name.endswith("+")] if job in FAULTY else [])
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
