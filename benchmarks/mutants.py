"""Mutates the reference loader's lifecycle code, and runs the catalogue against each mutant.

A mutant lacks one statement, or has one condition negated. One that the catalogue lets through then
meets the loader's own tests. mutmut and its like run a test command for each mutant; here a warm
subject is given a changed copy of the loader, and whatever has killed before is run first.
"""

import argparse
import ast
import collections
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import like_reference, process_pool, table

from loaderguard import loader
from loaderguard.regression import catalogue
from loaderguard.run import package_links

SOURCE = Path(loader.__file__).parent
LOADER_TESTS = Path(__file__).parents[1] / "tests/loader"
LIFECYCLE = {
    "lifecycle.py": None,
    "iterator.py": ("_advance", "_abort", "invalidate"),
    "pool.py": ("begin", "deliver"),
    "threads.py": ("start", "halt", "join"),
    "processes.py": ("start", "_start_child", "reap", "close", "halt", "join", "disown"),
    "process_main.py": ("run", "_end_with_parent"),
    "base.py": ("_iterate_in_background", "_invalidate", "close"),
}
FAMILIES = ("teardown", "leak", "reset_epoch", "death_signals", "fork_thread_safety", "errors")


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
        text = (SOURCE / file).read_text()
        for node in sorted(set(changes(ast.parse(text), names)), key=lambda node: node.lineno):
            part = node.test if isinstance(node, ast.If) else node
            old = ast.unparse(part)
            new = f"not ({old})" if isinstance(node, ast.If) else "pass"
            lines = text.splitlines(keepends=True)
            before, after = (
                lines[part.lineno - 1][: part.col_offset],
                lines[part.end_lineno - 1][part.end_col_offset :],
            )
            lines[part.lineno - 1 : part.end_lineno] = [before + new + after]
            yield (
                f"{file}:{node.lineno}",
                f"if {new}" if isinstance(node, ast.If) else f"no {old}",
                "".join(lines),
            )


KILLS = collections.Counter()


def killer(mutant, tests_only):
    place, _, text = mutant
    with tempfile.TemporaryDirectory() as folder:
        like_reference()  # its preflight must see the real loader
        changed = shutil.copytree(SOURCE, Path(folder, "changed"))
        (changed / place.partition(":")[0]).write_text(text)
        package_links._entries()["loader"] = changed
        try:
            return (not tests_only and by_the_catalogue()) or by_the_loaders_tests(
                package_links.expose(Path(folder))
            )
        finally:
            package_links._entries()["loader"] = SOURCE


def by_the_catalogue():
    with like_reference() as session:
        for name, scenario in sorted(SELECTED.items(), key=lambda case: -KILLS[case[0]]):
            if session.judge(scenario, name).findings:
                KILLS[name] += 1
                return f"catalogue: {name}"
    return None


def by_the_loaders_tests(package):
    tests = [LOADER_TESTS / f"test_{name}.py" for name in ("lifecycle", "failures")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-xq", "--timeout=15", "-p", "no:cacheprovider", *tests],
        env={**os.environ, "PYTHONPATH": str(package.parent)},
        capture_output=True,
        start_new_session=True,
    )
    failed = re.search(rb"(?m)^FAILED \S*::(\w+)", done.stdout)
    return f"test: {failed[1].decode() if failed else 'crashed'}" if done.returncode else "SURVIVED"


SELECTED = {
    f"{regression.name}/{scenario.name}": scenario
    for regression in catalogue()
    if regression.family in FAMILIES
    for scenario in regression.scenarios
    if scenario.dataset.kind == "map"
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", help="only these, such as lifecycle.py:60")
    parser.add_argument("--tests-only", action="store_true", help="leave out the catalogue")
    arguments = parser.parse_args()
    places = arguments.places
    chosen = [mutant for mutant in mutants() if not places or mutant[0] in places]
    print(f"{len(chosen)} mutants, {len(SELECTED)} scenarios\n")
    with process_pool() as pool:
        fates = zip(
            chosen, pool.map(killer, chosen, [arguments.tests_only] * len(chosen)), strict=True
        )
        table(
            ["Place", "Mutant", "Killed by"],
            ([mutant[0], f"`{mutant[1]}`", fate] for mutant, fate in fates),
        )


if __name__ == "__main__":
    main()
