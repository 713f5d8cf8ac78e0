"""Prints docs/matrix.md: which regressions catch which known-bad variants."""

from concurrent.futures import ProcessPoolExecutor

from loaderguard.regression import catalogue
from loaderguard.run.session import Session
from loaderguard.targets import resolve

INTRODUCTION = """\
# Variants against regressions

Each row is a known-bad variant of the reference loader, and each column a regression, by the
number of its own rows. `O` is a variant caught by its own regression, `x` one caught by another,
and `.` a pass. A regression runs only the scenarios that its own variants are declared on, so
this is the least that it catches. Made by `python docs/generators/matrix.py > docs/matrix.md`.
"""


def catchers(target):
    with Session(resolve(target, "reference")) as session:
        return [
            any(
                session.judge(regression.scenario(name), regression.name).findings
                for name in dict.fromkeys(variant.scenario for variant in regression.variants)
            )
            for regression in catalogue()
        ]


def main():
    owners = {
        variant.target: regression for regression in catalogue() for variant in regression.variants
    }
    numbers = {regression.name: number for number, regression in enumerate(catalogue(), 1)}
    print(INTRODUCTION, "```text", sep="\n")
    for digit in (0, 1):
        print(" " * 58 + "".join(f"{number:2}"[digit] for number in numbers.values()))
    with ProcessPoolExecutor(4) as pool:
        for (target, own), row in zip(owners.items(), pool.map(catchers, owners), strict=True):
            marks = (
                "." if not caught else "O" if regression is own else "x"
                for regression, caught in zip(catalogue(), row, strict=True)
            )
            name = target.rpartition(":")[2]
            print(f"{numbers[own.name]:2} {own.name:27} {name:26} {''.join(marks)}", flush=True)
    print("```")


if __name__ == "__main__":
    main()
