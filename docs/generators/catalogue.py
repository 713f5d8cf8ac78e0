"""Prints docs/catalogue.md."""

import itertools

from loaderguard.regression import catalogue

INTRODUCTION = """\
# The catalogue

{bugs} documented bugs, played as {scenarios} scenarios. Each module's docstring gives the
mechanism, and says where the cause is inferred. Select a family with `loaderguard check -k FAMILY`,
or under pytest with `-m FAMILY`.

Made by `python docs/generators/catalogue.py > docs/catalogue.md`."""


def main():
    scenarios = sum(len(each.scenarios) for each in catalogue())
    print(INTRODUCTION.format(bugs=len(catalogue()), scenarios=scenarios))
    for family, members in itertools.groupby(catalogue(), lambda each: each.family):
        print(
            f"\n## {family}\n\n{family.summary}\n\n| Regression | The bug | Report |\n|---|---|---|"
        )
        for each in members:
            module = each.variants[0].loader.__module__.split(".")[1:]
            *_, owner, repository, _, number = each.link.split("/")
            cells = [
                f"[`{each.name}`](../{'/'.join(module)}.py)",
                each.title,
                f"[{owner}/{repository}#{number}]({each.link})",
            ]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
