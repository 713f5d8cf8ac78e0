import pytest

from loaderguard.core.stacks import Frame
from loaderguard.observe.polling import is_a_chore, is_polling


@pytest.mark.parametrize(
    ("source", "polls", "is_chore"),
    [
        ("while batches.empty():\n  pass", True, True),
        ("while not os.path.exists(marker):\n  time.sleep(1)", True, True),
        ("while True:\n  for each in ranks: each.poll()\n  time.sleep(1)", True, True),
        ("while True:\n  log(metrics)\n  time.sleep(1)", False, True),
        ("while True:\n  batches.put(read())\n  time.sleep(1)", False, False),
        ("while time.time() < end:\n  pass", False, False),
        ("while step < 100:\n  step += 1\n  time.sleep(1)", False, False),
        ("while step < 100:\n  step = step + 1\n  time.sleep(1)", False, False),
        ("while train_one_step():\n  pass", False, False),
        ("while True:\n  for batch in loader:\n    time.sleep(1)", False, False),
        ("while this is no Python", False, False),
    ],
)
def test_only_a_loop_that_plainly_waits_is_no_work(source, polls, is_chore, tmp_path):
    (tmp_path / "job.py").write_text(source)
    last_line = Frame(str(tmp_path / "job.py"), source.count("\n") + 1, "<module>")
    assert (is_polling(last_line), is_a_chore(last_line)) == (polls, is_chore)
