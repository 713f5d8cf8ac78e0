"""Measures the guard as a fork would meet it: on mutants of an installed framework's loader.

The mutants are made in a scratch copy. A whole `check` for each would take hours, so each meets
only cases that run its line: the examples, and others for about --seconds. They are judged by the
code that `check` uses, against the framework's baseline and a record of the unedited copy. With
--whole, each mutant meets `loaderguard check -x` itself.
"""

import argparse
import collections
import contextlib
import itertools
import math
import os
import pickle
import random
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from common import table
from source_edits import mutants_of

from loaderguard.core.errors import TargetError
from loaderguard.files.baseline import Baseline
from loaderguard.files.record import Record
from loaderguard.findings import Verdict
from loaderguard.protocol.events import LineRan
from loaderguard.regression import scenarios_by_id
from loaderguard.run.case_reader import can_share_a_process
from loaderguard.run.order import expected_cost
from loaderguard.run.session import Session
from loaderguard.run.supervisor import Mode
from loaderguard.scenario import Scenario
from loaderguard.sweeps import SWEEPS
from loaderguard.sweeps.recorded import EXAMPLES
from loaderguard.sweeps.selection import select
from loaderguard.targets import resolve
from loaderguard.triage.agreement import agreed
from loaderguard.triage.causes import KNOWN
from loaderguard.triage.changes import Changes
from loaderguard.triage.reruns import Sighting

HERE = Path(__file__).parent
FILES = {
    "torch": (
        "torch/utils/data",
        "dataloader sampler distributed _utils/worker _utils/fetch _utils/collate",
    ),
    "paddle": (
        "paddle/io",
        "reader dataloader/dataloader_iter dataloader/worker dataloader/fetcher "
        "dataloader/collate dataloader/sampler dataloader/batch_sampler",
    ),
}
CASES_OF_A_SWEEP, MOST_COST, CASES_AT_ONCE = 5, 12, 25
SECONDS_FOR_A_WORKER = 0.06


class Case(NamedTuple):
    regression: str
    scenario: Scenario
    lines: frozenset

    @property
    def is_swept(self):
        return self.regression.startswith("sweep_") and can_share_a_process(self.scenario)

    @property
    def seconds(self):
        """An estimate, so that a busy machine gives a mutant the same cases."""
        has_workers = any(file.endswith("worker.py") for file, _ in self.lines)
        if self.is_swept and not has_workers:
            return 0.005
        return SECONDS_FOR_A_WORKER * max(2, expected_cost(self.scenario))


@contextlib.contextmanager
def scratch_copy(folder, python):
    """Puts a package first on PYTHONPATH that has its own copy of `folder`, and links elsewhere."""
    package = folder.partition("/")[0]
    find = f"import importlib.util; print(importlib.util.find_spec({package!r}).origin)"
    installed = Path(subprocess.check_output([python, "-c", find], text=True)).parents[1]
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(installed / folder, Path(scratch, folder))
        for parent in Path(folder).parents[:-1]:
            for entry in (installed / parent).iterdir():
                with contextlib.suppress(FileExistsError):
                    Path(scratch, parent, entry.name).symlink_to(entry)
        os.environ["PYTHONPATH"] = scratch
        yield Path(scratch)


@contextlib.contextmanager
def edited(file, mutant):
    def write(text):
        file.write_text(text)
        for bytecode in file.parent.glob(f"__pycache__/{file.stem}.*"):
            bytecode.unlink()

    source = file.read_text()
    write(mutant.applied_to(source))
    yield
    write(source)


def pool_for(capabilities):
    """Every example, a few cases of each other sweep, and the scenarios that are not costly."""
    for sweep in SWEEPS:
        chosen = select(sweep, capabilities)
        most = None if sweep is EXAMPLES else CASES_OF_A_SWEEP
        costly = (case for case in chosen.costly if can_share_a_process(case))
        for case in [*chosen.cheap[:most], *itertools.islice(costly, most)]:
            if expected_cost(case) <= 2 * MOST_COST:
                yield sweep.name, case
    for name, case in scenarios_by_id().items():
        is_large = case.separate_ranks or case.dataset.native or case.bytes_at_once > 1 << 20
        if expected_cost(case) <= MOST_COST and not is_large:
            yield name.partition("/")[0], case


def study(target, baseline):
    """The unedited copy's capabilities, the lines that each case runs, and the record."""
    cases, results = [], []
    with Session(target) as session:
        for regression, scenario in pool_for(session.capabilities):
            result, history = session.run(scenario, regression, Mode.RECORD_NEW_LINES)
            if baseline.applied_to(result).verdict in (Verdict.PASS, Verdict.KNOWN):
                ran = (event for event in history.events if isinstance(event, LineRan))
                lines = frozenset((event.file, event.line) for event in ran)
                cases.append(Case(regression, result.scenario, lines))
                results.append(result)
        with Session(target, session.capabilities) as second:
            seen = agreed(Sighting.all_in(results, session), second, 1, each=True)
    return session.capabilities, cases, Record().updated(seen, {}, whole=True)


def cases_for(mutant, cases, seconds):
    """The examples that run its line, and of the other such cases a few from each source."""
    lines = {(mutant.file, line) for line in mutant.lines}
    chosen, queue, turns = [], [], collections.Counter()
    for case in sorted(cases, key=lambda case: case.seconds):
        if lines & case.lines and case.regression == EXAMPLES.name:
            chosen.append(case)
        elif lines & case.lines:
            turns[case.regression] += case.seconds
            queue.append((turns[case.regression], case))
    for _, case in sorted(queue, key=lambda pair: pair[0]):
        if (seconds := seconds - case.seconds) >= 0:
            chosen.append(case)
    return sorted(chosen, key=lambda case: (not case.is_swept, case.seconds))


def first_bug(session, cases, baseline, record):
    """A failure counts if it comes twice more in a process of its own."""

    def fails(case):
        result = session.judge(case.scenario, case.regression, Mode.SHORT_EXIT)
        return baseline.applied_to(result).verdict is Verdict.FAIL

    changes = Changes(record, session)
    while cases:
        if swept := [case.scenario for case in cases[:CASES_AT_ONCE] if case.is_swept]:
            results = [result for result, _ in session.screen(swept, "sweep", math.inf)]
        else:
            results = [session.judge(cases[0].scenario, cases[0].regression, Mode.SHORT_EXIT)]
        for case, result in zip(cases, results, strict=False):
            is_suspect = baseline.applied_to(result).verdict is Verdict.FAIL
            if is_suspect and fails(case) and fails(case):
                return f"{result.findings[0].kind} in {case.regression}"
        if found := changes.among(Sighting.all_in(results, session)):
            return f"changed {found[0].difference.aspect}"
        cases = cases[len(results) :]
    return None


def quick_guard(arguments):
    """Returns a function from a mutant to what has caught it."""
    target = resolve(arguments.framework, python=arguments.python)
    baseline = Baseline.load(KNOWN / f"{arguments.framework}.toml")
    if arguments.cache and arguments.cache.exists():
        studied = pickle.loads(arguments.cache.read_bytes())
    else:
        studied = study(target, baseline)
        if arguments.cache:
            arguments.cache.write_bytes(pickle.dumps(studied))
    capabilities, cases, record = studied
    print(f"The pool has {len(cases)} cases.", flush=True)
    if not arguments.ids:
        with Session(target, capabilities) as session:
            swept = [case for case in cases if case.is_swept]
            if alarm := first_bug(session, swept, baseline, record):
                sys.exit(f"The unedited copy fails: {alarm}")

    def catch(mutant):
        try:
            with Session(target, capabilities) as session:
                chosen = cases_for(mutant, cases, arguments.seconds)
                return first_bug(session, chosen, baseline, record)
        except TargetError:
            return "it cannot be imported"

    return catch


def whole_guard(arguments):
    command = [sys.executable, "-m", "loaderguard", "check", arguments.framework, "-x"]
    command += ["--shrink-seconds=0", "--python", arguments.python, "--baseline", arguments.whole]
    return lambda _: (
        "check" if subprocess.run(command, capture_output=True).returncode == 1 else None
    )


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=FILES)
    parser.add_argument("ids", nargs="*", help="these mutants, in place of a sample")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--sample", type=int, default=1, help="samples have no mutant in common")
    parser.add_argument("--size", type=int, default=60)
    parser.add_argument("--seconds", type=float, default=5, help="estimated, beside the examples")
    parser.add_argument("--cache", type=Path, help="keeps the study of the unedited copy")
    parser.add_argument("--whole", metavar="BASELINE", help="a baseline with a record of stock")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    folder, modules = FILES[arguments.framework]
    set_aside = tomllib.loads((HERE / "guard_set_aside.toml").read_text())[arguments.framework]
    fates = collections.Counter()
    with scratch_copy(folder, arguments.python) as scratch:
        files = [f"{folder}/{module}.py" for module in modules.split()]
        mutants = [m for file in files for m in mutants_of(file, (scratch / file).read_text())]
        random.Random(0).shuffle(mutants)
        sample = mutants[(arguments.sample - 1) * arguments.size :][: arguments.size]
        sample = [mutant for mutant in mutants if mutant.id in arguments.ids] or sample
        catch = (whole_guard if arguments.whole else quick_guard)(arguments)

        def row(mutant):
            fate, why = "set aside", set_aside.get(mutant.id)
            if why is None:
                with edited(scratch / mutant.file, mutant):
                    why = catch(mutant)
                fate = "caught" if why else "MISSED"
            fates[fate] += 1
            return mutant.id, f"`{str(mutant)[:160]}`", fate, why or ""

        table(["Mutant", "Edit", "Fate", "Why"], map(row, sample))
    print(f"Of {len(sample)} mutants out of {len(mutants)}: {dict(fates)}")


if __name__ == "__main__":
    main()
