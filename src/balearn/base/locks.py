"""Locks that the kernel drops when their holder dies, so none is ever stale."""

import fcntl
import time
from pathlib import Path
from typing import IO


def open_lock(path: Path) -> IO[str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("a+")


def try_lock(path: Path, patience: float = 0) -> IO[str] | None:
    """The lock, held until it is closed, or None if another process keeps it."""
    file = open_lock(path)
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                file.close()
                return None
            time.sleep(0.05)
        else:
            return file


def wait_for_lock(path: Path) -> IO[str]:
    file = open_lock(path)
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
