"""The reference loader beside PyTorch, Grain and SPDL, in one run: `tox -e benchmark`.

Every measurement has a new interpreter, and the loaders take turns. A figure is a median.
"""

import argparse
import contextlib
import gc
import importlib
import json
import os
import statistics
import subprocess
import sys
import time

import numpy as np
import psutil
from workloads import BATCH_SIZE, DATASETS, LOADERS, WORKERS, Images, Rows, Stuck

WARM_UP = 10


def family():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def total(measure):
    amount = 0
    for process in family():
        with contextlib.suppress(psutil.Error):
            amount += measure(process)
    return amount


def megabytes():
    """Proportional set size: shared pages are counted once."""
    return total(lambda process: process.memory_full_info().pss) / 1e6


def use(batch):
    """Touch every page, as a model would."""
    return np.asarray(batch[0]).reshape(-1)[::1024].sum()


def speed(make, workload):
    dataset = DATASETS[workload]()
    started = time.perf_counter()
    for count, batch in enumerate(make(dataset), 1):
        use(batch)
        now = time.perf_counter()
        if count == 1:
            first = now - started
        if count == WARM_UP:
            warm = now
    assert count * BATCH_SIZE == len(dataset)
    return {
        workload: (count - WARM_UP) * BATCH_SIZE / (now - warm),
        f"first {workload}": first * 1000,
    }


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def shutdown(make, dataset):
    iterator = iter(make(dataset))
    use(next(iterator))
    time.sleep(1)
    processes = family()
    before = cpu_seconds(processes)
    time.sleep(2)
    idle = (cpu_seconds(processes) - before) / 2
    started = time.perf_counter()
    del iterator
    return idle * 100, (time.perf_counter() - started) * 1000


def at_rest(make, _):
    return dict(zip(("idle", "shutdown"), shutdown(make, Images()), strict=True))


def stuck(make, _):
    return {"stuck": shutdown(make, Stuck())[1]}


def peak(make, dataset):
    batches = len(dataset) // BATCH_SIZE
    before, highest = megabytes(), 0
    for count, batch in enumerate(make(dataset)):
        use(batch)
        if count % (batches // 15) == 0:
            highest = max(highest, megabytes())
    return highest - before


def memory(make, _):
    return {"memory": peak(make, Images(0.4))}


def growth(make, _):
    figures = {
        f"peak MB, {scale}x the {kind.__name__.lower()}": peak(make, kind(scale))
        for kind in (Rows, Images)
        for scale in (1, 10)
    }
    loader = importlib.import_module("loaderguard.loader")
    for persistent in (False, True):
        broken = loader.DataLoader(
            Images(), BATCH_SIZE, num_workers=WORKERS, persistent_workers=persistent
        )
        for epoch in range(1, 1001):
            use(next(iter(broken)))
            if epoch in (100, 1000):
                gc.collect()
                figures[f"MB after {epoch} broken epochs{', persistent' * persistent}"] = (
                    megabytes()
                )
        broken.close()
    return figures


def in_new_interpreter(loader, measure, workload=""):
    command = [sys.executable, __file__, "--one", loader, measure.__name__, workload]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{loader}, {measure.__name__} {workload}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def compare(names, rounds):
    taken = {name: {} for name in names}
    for _ in range(rounds):
        for measure, workload in [
            *((speed, each) for each in DATASETS),
            (at_rest, ""),
            (memory, ""),
        ]:
            for name in names:
                for key, value in in_new_interpreter(name, measure, workload).items():
                    taken[name].setdefault(key, []).append(value)
    median = {
        name: {key: statistics.median(values) for key, values in taken[name].items()}
        for name in names
    }
    print_table(
        ["Samples a second", *DATASETS],
        [
            [
                name,
                *(
                    f"{own[key]:,.0f} ({own[key] / median['PyTorch'][key]:.2f}x)"
                    for key in DATASETS
                ),
            ]
            for name, own in median.items()
        ],
    )
    columns = {
        "first images": "First batch, ms",
        "shutdown": "Shutdown, ms",
        "idle": "Idle CPU, %",
        "memory": "Peak memory, MB",
    }
    print_table(
        ["On images", *columns.values()],
        [[name, *(f"{own[key]:.1f}" for key in columns)] for name, own in median.items()],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="only against PyTorch, and no growth")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        name, measure, workload = arguments.one
        make, module = LOADERS[name]
        importlib.import_module(module)
        print(json.dumps(globals()[measure](make, workload)))
        return
    print(f"{WORKERS} workers, batches of {BATCH_SIZE}, {os.cpu_count()} cores\n")
    compare(["reference", "PyTorch"] if arguments.quick else list(LOADERS), arguments.rounds)
    if not arguments.quick:
        rows = [
            [name, f"{in_new_interpreter(name, stuck)['stuck']:.0f}"]
            for name in ("reference", "PyTorch")
        ]
        print_table(["Every worker stuck", "Shutdown, ms"], rows)
        print_table(
            ["Reference loader", "MB"],
            [
                [key, f"{value:.0f}"]
                for key, value in in_new_interpreter("reference", growth).items()
            ],
        )


if __name__ == "__main__":
    main()
