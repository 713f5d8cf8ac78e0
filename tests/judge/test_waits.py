from loaderguard.core.stacks import Frame, Owner, Stack
from loaderguard.findings import Rule
from loaderguard.judge.observations import ProcessFacts
from loaderguard.judge.waits import StuckJob

NEXT = Frame("/env/site-packages/torch/dataloader.py", 1, "__next__")
LOOP = Frame("/env/site-packages/torch/_utils/worker.py", 1, "_worker_loop")
FOR = Frame("/job/train.py", 9, "<module>", "for batch in loader:")
READ = Frame("/job/train.py", 4, "__getitem__", "with self.lock:")
READ_AHEAD = Frame("/job/train.py", 6, "fill", "batches.put(batch)")
FLUSH = Frame("/job/train.py", 2, "flush", "time.sleep(1)")


def python(file, function):
    return Frame(f"/lib/{file}", 1, function, owner=Owner.PYTHON)


def diagnosed(stacks, **facts):
    job = StuckJob(stacks, ProcessFacts({2: 1, 3: 1}, **facts), "/job")
    return job.diagnosis(Rule.DEADLINE, 0, "stuck")


def test_stuck_read_is_the_cause_and_an_idle_worker_or_a_chore_is_not():
    stacks = [
        Stack("consumer, main thread", [NEXT, FOR], 1),
        Stack("consumer, thread flush", [FLUSH], 1),
        Stack("worker 2, main thread", [python("queues.py", "get"), LOOP], 2),
        Stack("worker 3, main thread", [READ, LOOP], 3),
    ]
    found = diagnosed(stacks)
    assert found.finding.message == "stuck, at train.py:4 in __getitem__"
    assert found.finding.received.splitlines() == [
        "worker 3 is stuck reading a sample",
        "consumer waits for a batch -> worker 3",
    ]
    assert found.advice is None
    assert "register_at_fork" in diagnosed(stacks, locked={3}).advice


def test_thread_that_the_exit_joins_is_the_cause():
    stacks = [
        Stack("consumer, main thread", [python("threading.py", "_shutdown")], 1),
        Stack("consumer, thread flush", [FLUSH], 1),
    ]
    finding = diagnosed(stacks).finding
    assert finding.place == "train.py:flush"
    assert "consumer waits at exit -> its thread flush" in finding.received


BACKWARD = Frame("/job/train.py", 7, "train", "loss.backward()")
BARRIER = Frame("/job/train.py", 12, "train", "dist.barrier()")
SAVE = Frame("/job/train.py", 11, "train", "torch.save(state, path)")


def ranks(*frames):
    return [Stack(f"rank {n}, main thread", [f], n + 2, n + 2) for n, f in enumerate(frames)]


def test_backward_pass_is_a_collective_only_among_ranks():
    found = diagnosed(ranks(BACKWARD, BARRIER))
    assert found.finding.about[0] == "collective"
    assert "same number of batches" in found.advice
    assert diagnosed(ranks(BACKWARD)).finding.about == ["other"]


def test_rank_that_waits_for_one_in_io_gets_no_advice_about_batches():
    found = diagnosed(ranks(BARRIER, SAVE), on_files=[3])
    assert (found.advice, found.finding.stacks[0].place) == (None, SAVE)
    assert found.finding.received.splitlines() == [
        "rank 1 waits to read or write a file",
        "rank 0 waits in a collective -> rank 1",
    ]


def test_ranks_in_one_collective_get_no_advice_about_batches():
    found = diagnosed(ranks(BARRIER, BARRIER))
    assert (found.advice, list(found.finding.about)) == (None, [])


def test_full_queue_is_blamed_only_if_its_consumer_waits_for_the_producer():
    fill = Stack("consumer, thread fill", [python("queue.py", "put"), READ_AHEAD], 1)
    saving = diagnosed([Stack("consumer, main thread", [SAVE], 1), fill])
    joining = diagnosed([Stack("consumer, main thread", [python("threading.py", "join")], 1), fill])
    assert (saving.advice, saving.finding.place) == (None, "train.py:train")
    assert ("Let the producer stop" in joining.advice, joining.finding.place) == (
        True,
        "train.py:fill",
    )
