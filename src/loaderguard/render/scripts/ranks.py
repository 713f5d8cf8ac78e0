"""A script that runs the ranks at the same time."""

from collections.abc import Callable
from dataclasses import replace

from ... import steps
from ...core.predicates import Bounded, Measure, Returns
from ...findings import Kind
from .access import Access
from .asynchronous import as_a_coroutine
from .measures import OF_RANKS, other_gauge
from .plan import Plan, block


def ranks_body(plan: Plan, access: Access, lines_of: Callable[[Plan], list[str]]) -> list[str]:
    """`lines_of` writes the steps and the check of a script that has no ranks."""
    world_size, is_of_shares = plan.scenario.options.world_size, plan.measures(*OF_RANKS)
    own = _of_one_rank(plan)
    is_its_own_check = plan.finding.kind is Kind.WRONG_DATA and not is_of_shares
    body = lines_of(own) if is_its_own_check else _epochs(own, access)
    if is_of_shares:
        body.append("pathlib.Path(folder.name, str(rank)).write_bytes(pickle.dumps(batches))")
    if plan.capabilities.is_asynchronous:  # An event loop does not survive a fork.
        body = [*as_a_coroutine(plan, body), "asyncio.run(main())"]
    join = (
        'torch.distributed.init_process_group("gloo", f"file://{folder.name}/group", '
        f"rank=rank, world_size={world_size})"
    )
    one_rank = block(
        "def run_rank(rank):",
        f'os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="{world_size}")',
        f'os.environ.update(LOCAL_WORLD_SIZE="{world_size}", MASTER_ADDR="127.0.0.1")',
        *(['os.environ["GLOO_SOCKET_IFNAME"] = "lo"', join] if plan.capabilities.has_gloo else []),
        *([plan.timer("the epoch")] if isinstance(plan.predicate, Returns) else []),
        *(_own_generators(plan) if plan.scenario.dataset.draws else []),
        *body,
    )
    lines = (_as_interpreters if plan.scenario.separate_ranks else _as_forks)(plan, one_rank)
    if not (is_of_shares and isinstance(bound := plan.predicate, Bounded)):
        return [*lines, *plan.fail_if("any(statuses)", "a rank failed, as it says above")]
    read = "pickle.loads(pathlib.Path(folder.name, str(rank)).read_bytes())"
    test = other_gauge(plan, bound).test(plan, bound)
    return [*lines, f"ranks = [{read} for rank in range({world_size})]", *test]


def _own_generators(plan: Plan) -> list[str]:
    seeds = {"numpy": "numpy.random.seed()", "torch": "torch.seed()"}
    return [seed for name, seed in seeds.items() if name in plan.capabilities.frameworks]


def _as_forks(plan: Plan, one_rank: list[str]) -> list[str]:
    world_size = plan.scenario.options.world_size
    return [
        'folder, fork = tempfile.TemporaryDirectory(), multiprocessing.get_context("fork")',
        f"all_done = fork.Barrier({world_size}, timeout={2 * plan.patience:g})",
        *one_rank,
        "    all_done.wait()",
        f"ranks = [fork.Process(target=run_rank, args=[rank]) for rank in range({world_size})]",
        "[rank.start() for rank in ranks]",
        "statuses = [rank.join() or rank.exitcode for rank in ranks]",
    ]


def _as_interpreters(plan: Plan, one_rank: list[str]) -> list[str]:
    command = "[sys.executable, __file__, str(rank), folder.name]"
    variables = "dict(os.environ, PYTHONHASHSEED=str(rank + 1))"
    return [
        *one_rank,
        *(["    torch.distributed.barrier()"] if plan.capabilities.has_gloo else []),
        *block(
            "if sys.argv[1:]:  # Each rank runs this file in an interpreter of its own.",
            "folder = types.SimpleNamespace(name=sys.argv[2])",
            "sys.exit(run_rank(int(sys.argv[1])))",
        ),
        "folder = tempfile.TemporaryDirectory()",
        f"start = lambda rank: subprocess.Popen({command}, env={variables})",
        f"ranks = [start(rank) for rank in range({plan.scenario.options.world_size})]",
        "statuses = [rank.wait() for rank in ranks]",
    ]


def _of_one_rank(plan: Plan) -> Plan:
    """The plan of the rank that failed, or of the first if the exit did."""
    ranks, finding = plan.scenario.ranks, plan.finding
    own = next((rank for rank in ranks if finding.step in rank), ranks[0])
    scenario = replace(
        plan.scenario, steps=plan.program[own.start + 1 : own.stop], separate_ranks=False
    )
    result = replace(plan.occurrence.result, scenario=scenario, timeline=[])
    finding = replace(finding, step=min(finding.step - own.start, len(own) - 1))
    occurrence = replace(plan.occurrence, result=result, finding=finding)
    return replace(plan, scenario=scenario, occurrence=occurrence, rank_steps=own)


def _epochs(plan: Plan, access: Access) -> list[str]:
    """Lines that leave the samples of each batch of the last epoch in `batches`."""
    needs_samples = plan.measures(Measure.SAMPLES_ON_NO_RANK, Measure.REPEATS_AMONG_RANKS)
    numbers = plan.samples if needs_samples else "None"
    is_rebuilt = plan.capabilities.rebuilt_each_epoch
    loop = "async for" if plan.capabilities.is_asynchronous else "for"
    lines = [*access.seeding(0), *([] if is_rebuilt else [f"loader = {access.build(None)}"])]
    for step in plan.program[: plan.finding.step + 1]:
        if isinstance(step, steps.SetEpoch) and plan.capabilities.sets_epoch:
            lines.append(f"loader.set_epoch({step.epoch})")
        elif step.starts_epoch:
            loader = access.build(None) if is_rebuilt else "loader"
            lines.append(f"batches = [{numbers} {loop} batch in {loader}]")
    return lines
