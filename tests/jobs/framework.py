"""The framework that the jobs beside this file are written for. JOBS_FRAMEWORK chooses it."""

import importlib
import os

_module = importlib.import_module(os.environ.get("JOBS_FRAMEWORK", "loaderguard.loader"))
DataLoader, Dataset = _module.DataLoader, _module.Dataset
IterableDataset, get_worker_info = _module.IterableDataset, _module.get_worker_info


def worker():
    """This worker's number, and how many there are."""
    info = get_worker_info()
    return (0, 1) if info is None else (info.id, info.num_workers)
