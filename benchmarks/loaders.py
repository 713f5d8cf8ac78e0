"""The reference loader beside PyTorch, Grain and SPDL, in one run: `tox -e benchmark`.

Every measurement has a new interpreter, and the loaders take turns. A figure is a median,
and its brackets hold the lowest and the highest round.
"""

import argparse
import collections
import contextlib
import gc
import importlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from workloads import (
    BATCH_SIZE,
    DATASETS,
    LOADERS,
    STREAMS,
    TENSOR_DATASETS,
    TENSOR_STREAMS,
    WORKERS,
    Images,
    Rows,
    Stuck,
)

WARM_UP = 10
AIMS = ("rows", "images")
"""The workloads on which our PyTorch-compatible class is compared with another checkout's."""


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


def speed(make, workload, datasets=DATASETS):
    dataset = datasets[workload]()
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


def tensor_speed(make, workload):
    return speed(make, workload, TENSOR_DATASETS)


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
                figures[f"MB after {epoch} broken epochs{', persistent' if persistent else ''}"] = (
                    megabytes()
                )
        broken.close()
    return figures


def in_new_interpreter(loader, measure, workload="", **variables):
    command = [sys.executable, __file__, "--one", loader, measure.__name__, workload]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode:
        sys.exit(f"{loader}, {measure.__name__} {workload}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def take_turns(names, rounds, jobs):
    """For each loader and figure, one value from each round."""
    taken = {name: {} for name in names}
    for _ in range(rounds):
        for measure, workload in jobs:
            for name in names:
                for key, value in in_new_interpreter(name, measure, workload).items():
                    taken[name].setdefault(key, []).append(value)
    return taken


def spread(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def print_rates(samples, taken, baseline):
    """A ratio is taken within each round, where both loaders met much the same load."""
    rates, ratios = [], []
    for name, own in taken.items():
        rates.append([name, *(spread(own[key], ",.0f") for key in DATASETS)])
        if name != baseline:
            quotients = (np.divide(own[key], taken[baseline][key]) for key in DATASETS)
            ratios.append([name, *(spread(values, ".2f") for values in quotients)])
    print_table([f"{samples}, samples a second", *DATASETS], rates)
    print_table([f"{samples}, times {baseline}", *DATASETS], ratios)


def compare_arrays(names, rounds):
    jobs = [*((speed, dataset) for dataset in DATASETS), (at_rest, ""), (memory, "")]
    taken = take_turns(names, rounds, jobs)
    print_rates("Arrays", taken, "PyTorch")
    columns = {
        "first images": "First batch, ms",
        "shutdown": "Shutdown, ms",
        "idle": "Idle CPU, %",
        "memory": "Peak memory, MB",
    }
    print_table(
        ["On images", *columns.values()],
        [
            [name, *(f"{statistics.median(own[key]):.1f}" for key in columns)]
            for name, own in taken.items()
        ],
    )


def compare_tensors(rounds):
    names = ["PyTorch-compatible", "PyTorch-compatible, own collate_fn", "PyTorch"]
    taken = take_turns(names, rounds, [(tensor_speed, dataset) for dataset in DATASETS])
    print_rates("Tensors", taken, "PyTorch")


def rates_and_costs(make, kind):
    """Every workload in one interpreter. CPU time suffers less from other load than a rate does."""
    datasets = TENSOR_DATASETS | TENSOR_STREAMS if kind == "Tensors" else DATASETS | STREAMS
    if make is LOADERS["PyTorch"][0]:
        datasets = {name: datasets[name] for name in AIMS}
    figures = {"file": importlib.import_module("loaderguard.loader").__file__}
    for workload in datasets:
        before = sum(os.times()[:4])
        figures |= speed(make, workload, datasets)
        figures[f"cpu {workload}"] = sum(os.times()[:4]) - before
    return figures


def compare_with_checkout(rounds, checkout):
    """The other checkout's `loader/` is put first on the path, under the same name."""
    taken = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "loaderguard")
        package.mkdir()
        (package / "__init__.py").touch()
        (package / "loader").symlink_to(checkout.resolve(strict=True) / "loader")
        turns = [
            ("Arrays", "this", "reference", ""),
            ("Arrays", "other", "reference", folder),
            ("Tensors", "this", "PyTorch-compatible", ""),
            ("Tensors", "other", "PyTorch-compatible", folder),
            ("Tensors", "PyTorch", "PyTorch", ""),
        ]
        for _ in range(rounds):
            turns.reverse()  # Neither checkout always goes first.
            for kind, name, loader, path in turns:
                figures = in_new_interpreter(loader, rates_and_costs, kind, PYTHONPATH=path)
                if figures["file"].startswith(folder) != (name == "other"):
                    sys.exit(f"the wrong checkout was imported: {figures['file']}")
                taken[kind, name].append(figures)

    def ratios(kind, name, baseline, key):
        pairs = zip(taken[kind, name], taken[kind, baseline], strict=True)
        return spread([own[key] / other[key] for own, other in pairs], ".2f")

    header = ["Workload", "Samples a second", "Times the other", "CPU time, times the other's"]
    rows = [
        [
            f"{kind}, {workload}",
            spread([figures[workload] for figures in taken[kind, "this"]], ",.0f"),
            ratios(kind, "this", "other", workload),
            ratios(kind, "this", "other", f"cpu {workload}"),
        ]
        for kind, workload in itertools.product(("Arrays", "Tensors"), DATASETS | STREAMS)
    ]
    print_table(header, rows)
    rows = [
        [name, *(ratios("Tensors", name, "PyTorch", workload) for workload in AIMS)]
        for name in ("this", "other")
    ]
    print_table(["Tensors, times PyTorch", *AIMS], rows)


def report_limits():
    rows = [
        [name, f"{in_new_interpreter(name, stuck)['stuck']:.0f}"]
        for name in ("reference", "PyTorch-compatible", "PyTorch")
    ]
    print_table(["Every worker stuck", "Shutdown, ms"], rows)
    figures = in_new_interpreter("reference", growth)
    print_table(["Reference loader", "MB"], [[key, f"{mb:.0f}"] for key, mb in figures.items()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--against", type=Path, help="compare both loaders with this other checkout"
    )
    parser.add_argument("--quick", action="store_true", help="only the rates, against PyTorch")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        name, measure, workload = arguments.one
        make, module = LOADERS[name]
        importlib.import_module(module)
        print(json.dumps(globals()[measure](make, workload)))
        return
    print(f"{WORKERS} workers, batches of {BATCH_SIZE}, {os.cpu_count()} cores")
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}\n")
    if arguments.against:
        compare_with_checkout(arguments.rounds, arguments.against)
        return
    compare_tensors(arguments.rounds)
    if arguments.quick:
        jobs = [(speed, dataset) for dataset in DATASETS]
        taken = take_turns(["reference", "PyTorch"], arguments.rounds, jobs)
        print_rates("Arrays", taken, "PyTorch")
    else:
        compare_arrays([name for name in LOADERS if "collate_fn" not in name], arguments.rounds)
        report_limits()


if __name__ == "__main__":
    main()
