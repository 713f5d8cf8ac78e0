"""The names of the gates at which the test process waits for the supervisor."""

LAST_HOOK_GATE = "last-hook"


def step_gate(number: int) -> str:
    return f"step-{number}"


def sample_gate(sample: int, at: str) -> str:
    return f"sample-{sample}-{at}"


def line_gate(step: int) -> str:
    return f"line-{step}"
