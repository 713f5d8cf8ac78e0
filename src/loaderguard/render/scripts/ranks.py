"""A script that plays the ranks at the same time."""

from collections.abc import Callable
from dataclasses import replace

from ... import steps
from ...findings import Kind, Rule
from ...judge.expectation import may_miss, slack_of_ranks
from .access import Access
from .plan import NoScriptError, Plan, block
from .progress_checks import patience

_OF_SHARES = (Rule.RANKS, Rule.UNEQUAL_RANKS)


def ranks_body(plan: Plan, access: Access, lines_of: Callable[[Plan], list[str]]) -> list[str]:
    """`lines_of` writes the steps and the check of a script that has no ranks."""
    world_size, is_of_shares = plan.scenario.options.world_size, plan.finding.rule in _OF_SHARES
    own = _of_one_rank(plan)
    is_its_own_check = plan.finding.kind is Kind.WRONG_DATA and not is_of_shares
    body = lines_of(own) if is_its_own_check else _epochs(own, access)
    join = (
        'torch.distributed.init_process_group("gloo", f"file://{folder.name}/group", '
        f"rank=rank, world_size={world_size})"
    )
    is_stuck = plan.finding.kind in (Kind.HANG, Kind.STALL)
    timer = f"faulthandler.dump_traceback_later({patience(plan):g}, exit=True)"
    one_rank = block(
        "def play(rank):",
        f'os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="{world_size}")',
        *['os.environ["GLOO_SOCKET_IFNAME"] = "lo"', join] * plan.capabilities.has_gloo,
        *[f"{timer}  # BUG: the epoch takes longer."] * is_stuck,
        *body,
        *["pathlib.Path(folder.name, str(rank)).write_bytes(pickle.dumps(batches))"] * is_of_shares,
        "all_done.wait()",
    )
    lines = [
        'folder, fork = tempfile.TemporaryDirectory(), multiprocessing.get_context("fork")',
        f"all_done = fork.Barrier({world_size}, timeout={2 * patience(plan):g})",
        *one_rank,
        f"ranks = [fork.Process(target=play, args=[rank]) for rank in range({world_size})]",
        "[each.start() for each in ranks], [each.join() for each in ranks]",
    ]
    if not is_of_shares:
        fail = plan.fail("a rank failed, as it says above")
        return [*lines, *block("if any(each.exitcode for each in ranks):", fail)]
    read = "pickle.loads(pathlib.Path(folder.name, str(rank)).read_bytes())"
    return [*lines, f"ranks = [{read} for rank in range({world_size})]", *test_of_shares(plan)]


def _of_one_rank(plan: Plan) -> Plan:
    """The plan of the rank that failed, or of the first if the exit did."""
    ranks, finding = plan.scenario.ranks, plan.finding
    own = next((each for each in ranks if finding.step in each), ranks[0])
    scenario = replace(plan.scenario, steps=plan.program[own.start + 1 : own.stop])
    result = replace(plan.occurrence.result, scenario=scenario, timeline=[])
    finding = replace(finding, step=min(finding.step - own.start, len(own) - 1))
    occurrence = replace(plan.occurrence, result=result, finding=finding)
    return replace(plan, scenario=scenario, occurrence=occurrence, is_a_rank=True)


def _epochs(plan: Plan, access: Access) -> list[str]:
    """They leave the samples of each batch of the last epoch in `batches`."""
    layout, numbers = plan.inspection.numbers, "None"
    if plan.finding.rule is Rule.RANKS:
        if layout is None:
            raise NoScriptError("no simple indexing finds the samples in this loader's batches")
        numbers = layout.expression()
    is_rebuilt = plan.capabilities.rebuilt_each_epoch
    lines = [] if is_rebuilt else [f"loader = {access.build(None)}"]
    for step in plan.program[: plan.finding.step + 1]:
        if isinstance(step, steps.SetEpoch) and plan.capabilities.sets_epoch:
            lines.append(f"loader.set_epoch({step.epoch})")
        elif step.starts_epoch:
            loader = access.build(None) if is_rebuilt else "loader"
            lines.append(f"batches = [{numbers} for batch in {loader}]")
    return lines


def test_of_shares(plan: Plan) -> list[str]:
    """`ranks` holds the samples of each batch of each rank."""
    if plan.finding.rule is Rule.UNEQUAL_RANKS:
        fail = plan.fail("the ranks get {list(map(len, ranks))} batches")
        return block("if len(set(map(len, ranks))) > 1:", fail)
    length, slack = plan.scenario.dataset.length, slack_of_ranks(plan.scenario)
    return [
        "got = [n for batches in ranks for batch in batches for n in batch]",
        f"missing, repeated = {length} - len(set(got)), len(got) - len(set(got))",
        *block(
            f"if missing > {may_miss(plan.scenario)} or repeated >= {slack}:",
            plan.fail("{missing} samples are on no rank, and {repeated} are repeated"),
        ),
    ]
