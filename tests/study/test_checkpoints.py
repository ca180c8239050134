import errno
from pathlib import Path

import numpy as np
import psutil
import pytest

from balearn.base.arrays import write_arrays
from balearn.base.errors import InputError
from balearn.base.seeds import digest
from balearn.study.checkpoints import Checkpoints


def store(folder, steps, notices=None):
    return Checkpoints(folder, steps, {}, ([] if notices is None else notices).append)


def filled(folder, steps):
    history, _ = (checkpoints := store(folder, steps)).restore()
    for step in steps[len(history) :]:
        history.append({"step": step})
        checkpoints.commit(history, {"weights": np.full(50, len(history))})


def states(folder):
    return list(folder.glob("*.safetensors"))


def restored(folder, steps, fresh_starts=(), notices=None):
    history, found = store(folder, steps, notices).restore(fresh_starts)
    return "".join(done["step"] for done in history), int(found["weights"][0]) if found else None


@pytest.mark.parametrize(
    ("steps", "fresh_starts", "expected"),
    [
        ("abcdef", (), ("abcd", 4)),
        ("abcX", (), ("abc", 3)),
        ("ab", (), ("ab", None)),
        ("abXd", (), ("", None)),
        ("abXd", (2,), ("ab", None)),
        ("abXd", (1,), ("a", None)),
    ],
)
def test_the_furthest_usable_point(tmp_path, steps, fresh_starts, expected):
    filled(tmp_path, "abcd")
    assert len(states(tmp_path)) == 2
    assert restored(tmp_path, steps, fresh_starts) == expected


def test_any_damaged_byte_or_truncation_falls_back_a_step(tmp_path):
    filled(tmp_path, "abc")
    last = max(states(tmp_path))
    good = last.read_bytes()
    flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    for damaged in [*flipped, b"", good[:9], good[:-1]]:
        last.write_bytes(damaged)
        assert restored(tmp_path, "abc", notices=(notices := [])) == ("ab", 2)
        assert f"{last.name} is damaged" in notices[0]


def test_a_full_disk_loses_only_the_step_in_progress(tmp_path, monkeypatch):
    filled(tmp_path, "ab")
    write = Path.write_bytes

    def fill_up(path, data):
        write(path, data[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match="No space"):
        filled(tmp_path, "abc")
    assert len(states(tmp_path)) == 2
    assert restored(tmp_path, "abc") == ("ab", 2)


def test_a_newer_format_is_refused_and_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("balearn.study.checkpoints.NEWEST_FORMAT", 99)
    filled(tmp_path, "a")
    with pytest.raises(InputError, match="upgrade balearn"):
        restored(tmp_path, "a")
    assert len(states(tmp_path)) == 1


@pytest.mark.parametrize("name", ["history.jsonl", "history-copy.jsonl"])
def test_damage_to_one_copy_of_the_history_loses_nothing(tmp_path, name):
    filled(tmp_path, "abc")
    good = (path := tmp_path / name).read_bytes()
    flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(0, len(good), 7)]
    for damaged in [*flipped, b"", good[:-9], good + b'{"name": "cut sho']:
        path.write_bytes(damaged)
        assert restored(tmp_path, "abc") == ("abc", 3)
        assert sorted(path.read_bytes().splitlines()) == sorted(good.splitlines())


def test_weights_without_their_history_are_not_used(tmp_path):
    filled(tmp_path, "abc")
    for path in tmp_path.glob("*.jsonl"):
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:2]))
    assert restored(tmp_path, "abc", notices=(notices := [])) == ("ab", 2)
    assert "is damaged" in notices[0]


def test_two_plans_that_part_keep_their_own_histories(tmp_path):
    filled(tmp_path, "abcd")
    filled(tmp_path, "abcXYZ")
    assert restored(tmp_path, "abcde") == ("abcd", 4)
    assert restored(tmp_path, "abcXYZ") == ("abcXYZ", 6)


def test_a_checkpoint_of_format_1_is_continued(tmp_path):
    steps = [digest(step) for step in "ab"]
    record = {"steps": steps, "history": [{"step": step} for step in "ab"]}
    write_arrays(tmp_path / f"000002-{digest(steps)}.safetensors", record, {"weights": np.ones(1)})
    assert restored(tmp_path, "abcd") == ("ab", 1)
    filled(tmp_path, "abcd")
    assert restored(tmp_path, "abcd") == ("abcd", 4)
    assert len(states(tmp_path)) == 2


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts a process's writes")
def test_ten_times_the_steps_write_ten_times_the_bytes(tmp_path):
    def written(steps):
        before = psutil.Process().io_counters().write_chars
        checkpoints, history = store(tmp_path / str(steps), range(steps)), []
        for step in range(steps):
            history.append({"round": step, "chosen": list(range(1000, 1100))})
            checkpoints.commit(history)
        return psutil.Process().io_counters().write_chars - before

    assert 9 < written(500) / written(50) < 11
