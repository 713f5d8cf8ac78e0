"""Our pytest options. They have everyday names, so they give way to a project's own."""

import itertools
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_OPTIONS: dict[str, dict[str, Any]] = {
    "--loader": {"metavar": "TARGET", "help": "the loader to check (default: reference)"},
    "--loader-like": {"metavar": "NAME", "help": "use the arguments and contract of this target"},
    "--loader-python": {"metavar": "EXE", "help": "the interpreter that runs the loader"},
    "--loader-fresh": {"action": "store_true", "help": "a new interpreter for each scenario"},
    "--loader-wall-clock": {"action": "store_true", "help": "wait out the loader's timeouts"},
    "--loader-thorough": {"action": "store_true", "help": "every case of each sweep"},
    "--loader-memory-cap": {"metavar": "MIB", "type": int, "help": "for any one of its processes"},
    "--loader-baseline": {"metavar": "FILE", "type": Path, "help": "known findings become xfails"},
    "--loader-fail-on": {
        "metavar": "high|medium|low",
        "choices": ["high", "medium", "low"],
        "help": "findings below this severity become xfails",
    },
    "--loader-regressions": {
        "metavar": "PATH",
        "type": Path,
        "action": "append",
        "help": "also run these modules and saved scenarios against --loader",
    },
    "--loader-option": {
        "metavar": "NAME=VALUE[,VALUE...]",
        "action": "append",
        "help": "a keyword of the loader's own, or a pin on one of ours",
    },
    "--loader-rename": {
        "metavar": "OURS=THEIRS",
        "action": "append",
        "help": "pass our option under the loader's name for it",
    },
    "--loader-contract": {
        "metavar": "FIELD=VALUE",
        "action": "append",
        "help": "what the loader does by design",
    },
    "--loader-dataset": {"metavar": "map|iterable", "help": "the one kind that the loader takes"},
    "--fuzz-seconds": {"metavar": "S", "type": float, "help": "run a campaign of this length"},
    "--fuzz-overtime": {"metavar": "S", "type": float, "help": "to shrink and confirm, after that"},
    "--fuzz-seed": {"metavar": "N", "type": int, "help": "for the state machines (default: 0)"},
    "--fuzz-corpus": {"metavar": "DIR", "type": Path, "help": "keep what reaches new code here"},
    "--fuzz-out": {"metavar": "DIR", "type": Path, "help": "for scenario files and scripts"},
}


def option(config: pytest.Config, flag: str) -> Any:
    """The option's value, or None if it was not given or is the project's own."""
    return getattr(config.option, _destination(flag), None)


def _destination(flag: str) -> str:
    return "loaderguard" + flag.replace("-", "_")


def add_unmistakable_option(parser: pytest.Parser) -> None:
    group = parser.getgroup("loaderguard")
    group.addoption(
        "--loaderguard-target",
        dest=_destination("--loader"),
        metavar="TARGET",
        help="--loader, for a project that has an option of that name",
    )


def add_everyday_options(
    config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """Wraps the loading of conftest files, after which the names that are still free are ours.

    A name that the command line does not use is left free, as a conftest may be loaded later.
    """
    used = {argument.partition("=")[0] for argument in args}
    values = {
        value for flag, value in itertools.pairwise(args) if "metavar" in _OPTIONS.get(flag, ())
    }
    # pytest does not know these flags yet, and would look for conftest files beside their values.
    early = config.known_args_namespace
    early.file_or_dir = [path for path in early.file_or_dir if path not in values]
    try:
        return (yield)
    finally:
        for flag, settings in _OPTIONS.items():
            if used & {flag, "-h", "--help"} and not _is_taken(parser, flag):
                parser.getgroup("loaderguard").addoption(flag, dest=_destination(flag), **settings)


def _is_taken(parser: pytest.Parser, flag: str) -> bool:
    groups = [parser._anonymous, *parser._groups]  # pytest has no public list of its options.
    return any(flag in argument.names() for group in groups for argument in group.options)
