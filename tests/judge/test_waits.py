from loaderguard.core.stacks import Frame, Owner, Stack
from loaderguard.findings import Rule
from loaderguard.judge.waits import StuckJob

NEXT = Frame("/env/site-packages/torch/dataloader.py", 1, "__next__")
LOOP = Frame("/env/site-packages/torch/worker.py", 1, "_worker_loop")
FOR = Frame("/job/train.py", 9, "<module>", "for batch in loader:")
READ = Frame("/job/train.py", 4, "__getitem__", "with self.lock:")
FLUSH = Frame("/job/train.py", 2, "flush", "time.sleep(1)")


def python(file, function):
    return Frame(f"/lib/{file}", 1, function, owner=Owner.PYTHON)


def diagnosed(stacks, **facts):
    job = StuckJob(stacks, {2: 1, 3: 1}, working_folder="/job", **facts)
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


def test_backward_pass_is_a_collective_only_among_ranks():
    backward = [Frame("/job/train.py", 7, "train", "loss.backward()")]
    ranks = [Stack("rank 0, main thread", backward, 2), Stack("rank 1, main thread", [FOR], 3)]
    assert diagnosed(ranks).finding.about[0] == "collective"
    assert diagnosed(ranks[:1]).finding.about == ["other"]
