"""Prints docs/catalogue.md."""

import itertools

from loaderguard.regression import catalogue

INTRODUCTION = """\
# The catalogue

{bugs} publicly documented bugs and {own} faults that this project has found, run as {scenarios}
scenarios. Each module's docstring gives the mechanism, and says where the cause is inferred.
Select a family with `loaderguard check -k FAMILY`, or under pytest with `-m FAMILY`.

{shown} have been shown on a real release, which fails one of the regression's scenarios. It need
not be the project of the report, nor have the same cause. `tox -e history` installs each one, and
checks that again.

Made by `python docs/generators/catalogue.py > docs/catalogue.md`."""


def report_of(regression):
    if not regression.link:
        return regression.source
    *_, owner, repository, sort, number = regression.link.split("/")
    mark = "@" if sort == "commit" else "#"
    return f"[{owner}/{repository}{mark}{number}]({regression.link})"


def main():
    scenarios = sum(len(regression.scenarios) for regression in catalogue())
    shown = sum(bool(regression.shown_on) for regression in catalogue())
    bugs = sum(bool(regression.link) for regression in catalogue())
    own = len(catalogue()) - bugs
    print(INTRODUCTION.format(bugs=bugs, own=own, scenarios=scenarios, shown=shown))
    for family, members in itertools.groupby(catalogue(), lambda regression: regression.family):
        print(f"\n## {family}\n\n{family.summary}\n")
        print("| Regression | The bug | Report | Shown on |\n|---|---|---|---|")
        for member in members:
            module = member.variants[0].loader.__module__.split(".")[1:]
            cells = [
                f"[`{member.name}`](../{'/'.join(module)}.py)",
                member.title,
                report_of(member),
                member.evidence,
            ]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
