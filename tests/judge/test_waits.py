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


def stack(label, frames, pid, ident=0):
    process, name = label.split(", ")
    return Stack.of(process, name, frames, pid=pid, ident=ident, is_main=name == "main thread")


def python(file, function):
    return Frame(f"/lib/{file}", 1, function, owner=Owner.PYTHON)


def diagnosed(stacks, **facts):
    job = StuckJob(stacks, ProcessFacts({2: 1, 3: 1}, **facts), "/job")
    return job.finding(Rule.DEADLINE, 0, "stuck")


def test_stuck_read_is_the_cause_and_an_idle_worker_or_a_chore_is_not():
    stacks = [
        stack("consumer, main thread", [NEXT, FOR], 1),
        stack("consumer, thread flush", [FLUSH], 1),
        stack("worker 2, main thread", [python("queues.py", "get"), LOOP], 2),
        stack("worker 3, main thread", [READ, LOOP], 3),
    ]
    found = diagnosed(stacks)
    assert found.message == "stuck, at train.py:4 in __getitem__"
    assert found.received.splitlines() == [
        "worker 3 is stuck reading a sample",
        "consumer waits for a batch -> worker 3",
    ]
    assert found.advice is None
    assert "register_at_fork" in diagnosed(stacks, locked={3}).advice


def test_thread_that_the_exit_joins_is_the_cause():
    stacks = [
        stack("consumer, main thread", [python("threading.py", "_shutdown")], 1),
        stack("consumer, thread flush", [FLUSH], 1),
    ]
    finding = diagnosed(stacks)
    assert finding.place == "train.py:flush"
    assert "consumer waits at exit -> its thread flush" in finding.received


BACKWARD = Frame("/job/train.py", 7, "train", "loss.backward()")
BARRIER = Frame("/job/train.py", 12, "train", "dist.barrier()")
SAVE = Frame("/job/train.py", 11, "train", "torch.save(state, path)")


def ranks(*frames):
    return [stack(f"rank {n}, main thread", [f], n + 2, n + 2) for n, f in enumerate(frames)]


def test_backward_pass_is_a_collective_only_among_ranks():
    found = diagnosed(ranks(BACKWARD, BARRIER))
    assert found.details.clues == ["collective"]
    assert "same number of batches" in found.advice
    assert diagnosed(ranks(BACKWARD)).details.clues == []


def test_rank_that_waits_for_one_in_io_gets_no_advice_about_batches():
    found = diagnosed(ranks(BARRIER, SAVE), on_files=[3])
    assert (found.advice, found.stacks[0].place) == (None, SAVE)
    assert found.received.splitlines() == [
        "rank 1 waits to read or write a file",
        "rank 0 waits in a collective -> rank 1",
    ]


def test_ranks_in_one_collective_get_no_advice_about_batches():
    found = diagnosed(ranks(BARRIER, BARRIER))
    assert (found.advice, found.details.clues) == (None, [])


def test_full_queue_is_blamed_only_if_its_consumer_waits_for_the_producer():
    fill = stack("consumer, thread fill", [python("queue.py", "put"), READ_AHEAD], 1)
    saving = diagnosed([stack("consumer, main thread", [SAVE], 1), fill])
    joining = diagnosed([stack("consumer, main thread", [python("threading.py", "join")], 1), fill])
    assert (saving.advice, saving.place) == (None, "train.py:train")
    assert ("Let the producer stop" in joining.advice, joining.place) == (
        True,
        "train.py:fill",
    )
