"""How soon the fuzzer finds each variant of five regressions, and how far it shrinks it.

On two cores `loaderguard fuzz --seed N` is four searches side by side. Here each of the four runs
only if those before it missed, while three others share the machine, and it stops once it has
confirmed the variant's kind. No regression scenario takes part: the modules only supply variants.
"""

import argparse
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

from common import SAMPLE, table, variants

from loaderguard.fuzzing.messages import Found
from loaderguard.fuzzing.search import Search, search_seed
from loaderguard.property_tests.mixture import draw_from_all
from loaderguard.run.session import Session
from loaderguard.targets import resolve

SEARCHES = 4


class Confirmed(Exception):  # noqa: N818 - not an error
    pass


def campaign(target, kinds, seed, seconds):
    searches = (search(target, kinds, search_seed(seed, n), seconds) for n in range(SEARCHES))
    return next(filter(None, searches), None)


def search(target, kinds, seed, seconds):
    """(seconds until first seen, steps after shrinking), or None."""
    started, seen = time.monotonic(), {}

    def send(message):
        if (
            isinstance(message, Found)
            and (failure := message.failure).result.findings[0].kind in kinds
        ):
            seen.setdefault("at", time.monotonic() - started)
            if failure.study.reproduced and seen["at"] <= seconds:
                raise Confirmed(len(failure.result.scenario.steps))

    with Session(resolve(target, "reference")) as session:
        try:
            Search(session, seed, seconds, send).run(draw_from_all(session.capabilities, seed))
        except Confirmed as found:
            return seen["at"], found.args[0]
    return None


def row(target, kinds, futures):
    found = [failure for future in futures if (failure := future.result())]
    times, sizes = zip(*found, strict=True) if found else ([0], [0])
    return [
        target.rpartition(":")[2],
        ", ".join(sorted(kinds)),
        f"{len(found)} of {len(futures)}",
        round(statistics.median(times)),
        round(max(times)),
        max(sizes),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these variants")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    kinds = {}
    for variant in (variant for regression, variant in variants() if regression.name in SAMPLE):
        if not arguments.names or variant.loader.__name__ in arguments.names:
            kinds.setdefault(variant.target, set()).add(variant.kind)
    with ProcessPoolExecutor(SEARCHES) as pool:
        runs = {
            target: [
                pool.submit(campaign, target, wanted, seed, arguments.seconds)
                for seed in range(arguments.seeds)
            ]
            for target, wanted in kinds.items()
        }
        table(
            ["Variant", "Kind", "Seeds found", "Median s", "Slowest s", "Most steps"],
            (row(target, kinds[target], futures) for target, futures in runs.items()),
        )


if __name__ == "__main__":
    main()
