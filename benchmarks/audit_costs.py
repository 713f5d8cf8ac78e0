"""What `audit -- COMMAND` costs a job, and what its records cost at scale.

    python benchmarks/audit_costs.py [--python EXE] [--times N] [--ranks N] [--samples N]

EXE needs PyTorch. A figure is the least of the audited runs less the least of the plain ones,
because whatever else the machine does can only add to either.
"""

import argparse
import json
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIMULATED = Path(__file__).parents[1] / "tests/jobs/simulated.py"
OURS = [sys.executable, "-m", "loaderguard"]
SAMPLES = ("rows", "images", "padded text", "stream")
JOB = """\
import itertools, sys, time, torch
from torch.utils import data
torch.set_num_threads(1)
rows, images = torch.randn(19_200, 32), torch.randn(256, 3, 32, 32)

class Samples(data.Dataset):
    def __init__(self, read): self.read = read
    def __len__(self): return len(rows)
    def __getitem__(self, index): return self.read(index), index % 10

class Stream(data.IterableDataset):
    def __iter__(self): return ((row, 0) for row in rows)

def pad(samples):
    return torch.nn.utils.rnn.pad_sequence([x for x, _ in samples], batch_first=True)

dataset, options = {
    "rows": (Samples(rows.__getitem__), {"shuffle": True}),
    "images": (Samples(lambda n: images[n % 256]), {"shuffle": True}),
    "padded text": (Samples(lambda n: rows[n, : 8 + n % 24]), {"collate_fn": pad}),
    "stream": (Stream(), {}),
    "steps": (Samples(rows.__getitem__), {"shuffle": True, "num_workers": 2}),
}[sys.argv[1]]
loader, optimizer = data.DataLoader(dataset, 64, **options), torch.optim.SGD([torch.zeros(1)], 1)
began, used = time.perf_counter(), time.process_time()
for _ in range(3):
    for batch in loader:
        optimizer.step()
        if sys.argv[1] == "steps":
            time.sleep(0.02)
print((time.process_time() - used) / 900, time.perf_counter() - began)
"""


def pairs(command, times):
    """What the command prints as numbers, and its wall time, in each pair of runs."""

    def run(words):
        began = time.perf_counter()
        printed = subprocess.run(words, capture_output=True, text=True).stdout
        return [*map(float, printed.split()), time.perf_counter() - began]

    return [(run(command), run([*OURS, "audit", "--", *command])) for _ in range(times)]


def added(measured, column):
    plain, audited = (min(pair[side][column] for pair in measured) for side in (0, 1))
    return audited - plain


def costs_to_a_job(python, times, folder):
    script = folder / "job.py"
    script.write_text(JOB)
    for kind in SAMPLES:
        seconds = added(pairs([python, script, kind], times), 0)
        print(f"CPU for a batch of 64 ({kind}): {1000 * seconds:.2f} ms", flush=True)
    steps = pairs([python, script, "steps"], times)
    print(f"a job with 20 ms steps: {added(steps, 1) / steps[0][0][1]:.1%} longer", flush=True)
    # The clock is read in the job, so that the audit's own end does not count.
    start = "import sys, time, torch; print(time.time() - float(sys.argv[1]))"
    timed = ["sh", "-c", 'now=$(date +%s.%N); exec "$@" "$now"', "-"]
    waits = [
        float(subprocess.run([*timed, *words, python, "-c", start], capture_output=True).stdout)
        for _ in range(times)
        for words in ([], [*OURS, "audit", "--"])
    ]
    print(f"until the job has imported PyTorch: {min(waits[1::2]) - min(waits[::2]):.2f} s later")


def costs_at_scale(ranks, samples, folder):
    simulated, node = runpy.run_path(SIMULATED), folder / "records/node"
    for rank in range(ranks):  # No rank calls set_epoch.
        epochs = (simulated["share_of"](rank, ranks, samples, 0, 256) for _ in range(2))
        simulated["write_rank"](node, rank, ranks, samples, epochs, workers=4, batch_size=256)
    about = {"format": 1, "target": "", "results": [], "summary": "simulated", "is_over": True}
    (node / "node.json").write_text(json.dumps(about))
    size = sum(file.stat().st_size for file in node.rglob("*.epoch"))
    began = time.perf_counter()
    judged = subprocess.run([*OURS, "report", node.parent], capture_output=True, text=True)
    print(judged.stdout, judged.stderr)
    print(
        f"{ranks} ranks, two epochs of {samples:,} samples: {size / 2**20:.0f} MiB of records, "
        f"judged in {time.perf_counter() - began:.1f} s and "
        f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MiB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--times", type=int, default=3, help="0 leaves the job's costs out")
    parser.add_argument("--ranks", type=int, default=1024, help="0 leaves the records out")
    parser.add_argument("--samples", type=int, default=100_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.ranks:  # This comes first, as the peak memory is that of any child so far.
            costs_at_scale(arguments.ranks, arguments.samples, Path(folder))
        if arguments.times:
            costs_to_a_job(arguments.python, arguments.times, Path(folder))


if __name__ == "__main__":
    main()
