"""The script that the target's interpreter runs. Spawned workers import it too."""

import json
import os
import sys

# The supervisor runs this file through a folder that holds our package and nothing else.
_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(_here)]
sys.path.insert(0, os.path.dirname(os.path.dirname(_here)))

if sys.version_info < (3, 7):  # noqa: UP036
    sys.exit("loaderguard needs Python 3.7 or newer in the target's interpreter")

from loaderguard.protocol import folder  # noqa: E402
from loaderguard.subject import (  # noqa: E402
    case_runner,
    fork_server,
    loading,
    notices,
    ranks,
    step_runner,
    teardown,
    tracing,
)

if __name__ == "__main__" and sys.argv[1] == ranks.RANK_FLAG:
    job = json.loads(sys.argv[2])
    del sys.argv[1:]
    folder.RunFolder(job["folder"]).offer_stacks()
    loading.extend_path(job["target"])
    rank = step_runner.StepRunner(job)
    rank.run()
elif __name__ == "__main__":
    job = fork_server.serve(before_imports=step_runner.register_last_exit_hook)
    # Only a forked subject gets here. As in a user's script, a global holds loader and iterator.
    program = (case_runner.CaseRunner if "cases" in job else step_runner.StepRunner)(job)
    ending = teardown.Teardown(may_be_cut=not job["whole_exit"], unfreezes=job["has_learned"])
    program.run()
    ending.begin(program.own_code)
elif folder.FOLDER_VARIABLE in os.environ:
    _folder = folder.RunFolder(os.environ[folder.FOLDER_VARIABLE])
    _folder.offer_stacks()
    notices.install(_folder)
    tracing.resume(_folder)
