"""The variables that put the agent into every Python process of a command."""

import os
from pathlib import Path

from ..protocol.records import FOLDER_VARIABLE

_SITE = Path(__file__).resolve().parents[1] / "agent" / "site"


def agent_variables(records: Path) -> dict[str, str]:
    path = [str(_SITE), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(path), FOLDER_VARIABLE: str(records)}
