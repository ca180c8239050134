import errno
from pathlib import Path

import numpy as np
import pytest

from balearn.base import arrays
from balearn.base.errors import InputError
from balearn.study.checkpoints import Checkpoints


def store(folder, steps, notices=None):
    return Checkpoints(folder, steps, {}, ([] if notices is None else notices).append)


def filled(folder, steps):
    for length in range(1, len(steps) + 1):
        history = [{"step": step} for step in steps[:length]]
        store(folder, steps).commit(history, {"weights": np.full(50, length)})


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
    assert len(list(tmp_path.iterdir())) == 2
    assert restored(tmp_path, steps, fresh_starts) == expected


def test_any_damaged_byte_or_truncation_falls_back_a_step(tmp_path):
    filled(tmp_path, "abc")
    last = max(tmp_path.iterdir())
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
        store(tmp_path, "abc").commit([{"step": step} for step in "abc"])
    assert len(list(tmp_path.iterdir())) == 2
    assert restored(tmp_path, "abc") == ("ab", 2)


def test_a_newer_format_is_refused_and_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "FORMAT_VERSION", 99)
    filled(tmp_path, "a")
    with pytest.raises(InputError, match="upgrade balearn"):
        restored(tmp_path, "a")
    assert [path.suffix for path in tmp_path.iterdir()] == [".safetensors"]
