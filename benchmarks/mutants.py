"""Mutates the reference loader's lifecycle code, and runs the catalogue and the sweeps on it.

A mutant lacks one statement, or has one condition negated. Each first meets a few everyday
scenarios. The survivors then meet everything in small groups, to save time: where a group fails,
each of its mutants is tried alone on that scenario, and only that counts. One mutant of a group
can hide another, so name a survivor's place to try it alone. `mutants_left.toml` has the reasons.
"""

import argparse
import ast
import contextlib
import functools
import itertools
import math
import re
import shutil
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from common import like_reference, process_pool, table

from loaderguard import loader
from loaderguard.regression import scenarios_by_id
from loaderguard.run import package_links
from loaderguard.run.case_reader import can_share_a_process
from loaderguard.sweeps import SWEEPS, case_with_id
from loaderguard.sweeps.preemptions import PREEMPTIONS
from loaderguard.sweeps.selection import select

SOURCE = Path(loader.__file__).parent
LIFECYCLE = {
    "lifecycle.py": None,
    "iterator.py": ("_advance", "_abort", "invalidate"),
    "pool.py": ("begin", "deliver"),
    "threads.py": ("start", "halt", "join"),
    "processes.py": ("start", "_start_child", "reap", "close", "halt", "join", "disown"),
    "process_main.py": ("run", "_end_with_parent"),
    "base.py": ("_iterate_in_background", "_invalidate", "close"),
}
EVERYDAY = (
    "sweep_breaks/num_workers:2+persistent_workers:True",
    "sweep_breaks/num_workers:2+worker_type:thread",
    "sweep_errors/num_workers:2",
)
LEFT = tomllib.loads(Path(__file__).with_name("mutants_left.toml").read_text())
GROUP_SIZE, MOST_SUSPECTS = 8, 3


class Mutant(NamedTuple):
    file: str
    part: ast.AST
    replacement: str

    @property
    def place(self):
        return f"{self.file}:{self.part.lineno}"

    def __str__(self):
        return f"no {ast.unparse(self.part)}" if self.replacement == "pass" else self.replacement


def changes(tree, names):
    """Statements that act, and conditions. A local variable's loss is only a NameError."""
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef) and (names is None or function.name in names):
            for node in ast.walk(function):
                is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
                targets = getattr(node, "targets", [getattr(node, "target", None)])
                is_store = isinstance(node, ast.Assign | ast.AugAssign) and not isinstance(
                    targets[0], ast.Name
                )
                if is_call or is_store or isinstance(node, ast.If):
                    yield node


def mutants():
    for file, names in LIFECYCLE.items():
        tree = ast.parse((SOURCE / file).read_text())
        for node in sorted(set(changes(tree, names)), key=lambda node: node.lineno):
            if isinstance(node, ast.If):
                yield Mutant(file, node.test, f"not ({ast.unparse(node.test)})")
            else:
                yield Mutant(file, node, "pass")


@contextlib.contextmanager
def session_with(group):
    like_reference()  # Its preflight must see the real loader.
    with tempfile.TemporaryDirectory() as folder, like_reference() as session:
        changed = shutil.copytree(SOURCE, Path(folder, "changed"))
        for file, part, replacement in sorted(group, key=lambda mutant: -mutant.part.lineno):
            lines = (changed / file).read_text().splitlines(keepends=True)
            first, last = part.lineno - 1, part.end_lineno - 1
            before, after = lines[first][: part.col_offset], lines[last][part.end_col_offset :]
            lines[first : last + 1] = [before + replacement + after]
            (changed / file).write_text("".join(lines))
        package_links._entries()["loader"] = changed
        try:
            session.warm_up()
        finally:
            package_links._entries()["loader"] = SOURCE
        yield session


def trials(wanted):
    """Each trial is one scenario of the catalogue, or the cases of one sweep."""
    found = [(name, [case]) for name, case in scenarios_by_id().items()]
    for sweep in (sweep for sweep in SWEEPS if sweep is not PREEMPTIONS):
        chosen = select(sweep, like_reference().capabilities)
        found.append((sweep.name, list(filter(can_share_a_process, chosen.costly + chosen.cheap))))
    return [(name, cases) for name, cases in found if cases and re.search(wanted, name)]


def failures(session, name, cases):
    if name in scenarios_by_id():
        yield from (case for case in cases if session.judge(case, name).findings)
        return
    while cases:
        done = session.screen(cases, name, math.inf)
        yield from (result.scenario for result, _ in done if result.findings)
        cases = cases[len(done) :]


def everyday_killer(mutant):
    with session_with([mutant]) as session:
        failed = (name for name in EVERYDAY if session.judge(case_with_id(name), name).findings)
        return next(failed, None)


def killers_in(group, wanted):
    killers, survivors = {}, list(group)
    with contextlib.ExitStack() as sessions:
        alone = {mutant: sessions.enter_context(session_with([mutant])) for mutant in group}
        together = sessions.enter_context(session_with(group))
        for name, cases in trials(wanted):
            for case in itertools.islice(failures(together, name, cases), MOST_SUSPECTS):
                if killed := [m for m in survivors if alone[m].judge(case, name).findings]:
                    killers |= {mutant.place: name for mutant in killed}
                    survivors = [mutant for mutant in survivors if mutant not in killed]
                    together = sessions.enter_context(session_with(survivors))
    return killers


def fate_of(survivor):
    for group, reasons in LEFT.items():
        if survivor.place in reasons:
            return f"SURVIVED ({group}): {reasons[survivor.place]}"
    return "SURVIVED"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", help="only these, such as lifecycle.py:60")
    parser.add_argument("-k", default="", help="a regular expression for scenarios and sweeps")
    arguments = parser.parse_args()
    chosen = [m for m in mutants() if not arguments.places or m.place in arguments.places]
    with process_pool() as pool:
        killers = {
            m.place: k for m, k in zip(chosen, pool.map(everyday_killer, chosen), strict=True) if k
        }
        survivors = [mutant for mutant in chosen if mutant.place not in killers]
        count = math.ceil(len(survivors) / GROUP_SIZE)
        groups = [survivors[first::count] for first in range(count)]
        for found in pool.map(functools.partial(killers_in, wanted=arguments.k), groups):
            killers |= found
    rows = ([m.place, f"`{m}`", killers.get(m.place) or fate_of(m)] for m in chosen)
    table(["Place", "Mutant", "Killed by"], rows)
    aside = sum(m.place in LEFT["set-aside"] and m.place not in killers for m in chosen)
    print(f"{len(killers)} of {len(chosen)} mutants are killed, and {aside} are set aside")


if __name__ == "__main__":
    main()
