"""The script of one experiment. Spawned workers import it too. Usage: main.py EXPERIMENT [RANK]."""

import json
import os
import sys

# This file is run through a folder that holds our package and nothing else.
_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(_here)]
sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(_here))))

if sys.version_info < (3, 7):  # noqa: UP036
    sys.exit("loaderguard needs Python 3.7 or newer in the target's interpreter")

if __name__ == "__main__":
    from loaderguard.protocol.experiments import Experiment
    from loaderguard.subject.audit import driver, ranks

    experiment = Experiment(**json.loads(sys.argv[1]))
    if experiment.world_size > 1 and len(sys.argv) == 2:
        sys.exit(ranks.launch(experiment.world_size))
    # As in a user's script, a global holds the loader until the exit.
    program = driver.Driver(experiment, rank=int(sys.argv[2]) if sys.argv[2:] else 0)
    program.run()
