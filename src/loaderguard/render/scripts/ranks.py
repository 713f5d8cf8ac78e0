"""A script that plays the ranks at the same time."""

from ...findings import Kind, Rule
from ...judge.expectation import slack_of_ranks
from .access import Access
from .plan import NoScriptError, Plan, block
from .progress_checks import patience


def ranks_body(plan: Plan, access: Access) -> list[str]:
    world_size, layout = plan.scenario.options.world_size, plan.inspection.numbers
    if plan.finding.rule is Rule.RANKS and layout is None:
        raise NoScriptError("no simple indexing finds the samples in this loader's batches")
    numbers = layout.expression() if layout and plan.finding.rule is Rule.RANKS else "None"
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
        f"batches = [{numbers} for batch in {access.build(None)}]",
        "pathlib.Path(folder.name, str(rank)).write_bytes(pickle.dumps(batches))",
        "all_done.wait()",
    )
    lines = [
        'folder, fork = tempfile.TemporaryDirectory(), multiprocessing.get_context("fork")',
        f"all_done = fork.Barrier({world_size}, timeout={2 * patience(plan):g})",
        *one_rank,
        f"ranks = [fork.Process(target=play, args=[rank]) for rank in range({world_size})]",
        "[each.start() for each in ranks], [each.join() for each in ranks]",
    ]
    if plan.finding.rule is not Rule.RANKS:
        fail = plan.fail("a rank did not get through its epoch")
        return [*lines, *block("if any(each.exitcode for each in ranks):", fail)]
    read = "pickle.loads(pathlib.Path(folder.name, str(rank)).read_bytes())"
    return [*lines, f"ranks = [{read} for rank in range({world_size})]", *test_of_shares(plan)]


def test_of_shares(plan: Plan) -> list[str]:
    """`ranks` holds the samples of each batch of each rank."""
    if "batches" in (plan.finding.received or ""):
        fail = plan.fail("the ranks get {list(map(len, ranks))} batches")
        return block("if len(set(map(len, ranks))) > 1:", fail)
    length, slack = plan.scenario.dataset.length, slack_of_ranks(plan.scenario)
    return [
        "got = [n for batches in ranks for batch in batches for n in batch]",
        f"missing, repeated = {length} - len(set(got)), len(got) - len(set(got))",
        *block(
            f"if max(missing, repeated) >= {slack} or (missing and repeated):",
            plan.fail("{missing} samples are on no rank, and {repeated} are repeated"),
        ),
    ]
