"""The model's process, and the line to it. It ends when the server does, even by a kill."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from balearn.base.cache import clear_cache_scratch
from balearn.base.errors import InputError
from balearn.base.libraries import confined_libraries
from balearn.data.scan import scan
from balearn.labelling.page.messages import Catalogue, Failed, Taught

_GROWTH = 8  # of the part of a large folder that has been looked at, from one report to the next
_NICENESS = 15  # saving a label comes before training on it


@dataclass(frozen=True)
class Job:
    folder: Path
    out: Path
    settings: dict[str, Any]
    batch: int


class ModelProcess:
    def __init__(self, job: Job, paths: list[str], known: int, hear: Callable[[Any], None]) -> None:
        """The server has looked at the first `known` of `paths`."""
        context, self._outbox = multiprocessing.get_context("spawn"), SimpleQueue[Any]()
        self._is_stopped = False
        self._line, theirs = context.Pipe()
        self._process = context.Process(target=_run, args=(theirs, job), daemon=True)
        self._process.start()
        theirs.close()
        self.tell((paths, known))
        Thread(target=self._send, daemon=True).start()
        Thread(target=self._listen, args=(hear,), daemon=True).start()

    def tell(self, message: Any) -> None:
        """It never waits."""
        self._outbox.put(message)

    def stop(self) -> None:
        self._is_stopped = True
        self._process.kill()
        self._process.join()
        clear_cache_scratch()

    def _send(self) -> None:
        with suppress(OSError):  # `_listen` says that it has ended
            while True:
                messages = [self._outbox.get()]
                while not self._outbox.empty():
                    messages.append(self._outbox.get())
                for message, following in zip(messages, [*messages[1:], None], strict=True):
                    if not (isinstance(message, Taught) and isinstance(following, Taught)):
                        self._line.send(message)

    def _listen(self, hear: Callable[[Any], None]) -> None:
        with suppress(EOFError, OSError):
            while True:
                hear(self._line.recv())
        if not self._is_stopped:
            hear(Failed("its process ended, perhaps for lack of memory"))


def _run(line: Connection, job: Job) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    Thread(target=_receive, args=(line, inbox := SimpleQueue[Any]()), daemon=True).start()
    try:
        paths, known = inbox.get()
        shown_first = set(scan(job.folder, paths[:known]).contents.values())
        while known < len(paths):
            known *= _GROWTH
            line.send(Catalogue.of(scan(job.folder, paths[:known]), len(paths)))
        with confined_libraries():
            from balearn.labelling.page.modeller import Modeller  # torch takes seconds to load

            Modeller(job, inbox, line.send, shown_first).run()
    except Exception as error:
        if not isinstance(error, InputError | OSError):
            traceback.print_exc()
        with suppress(OSError):
            line.send(Failed(str(error) or type(error).__name__))


def _receive(line: Connection, inbox: SimpleQueue[Any]) -> None:
    with suppress(EOFError, OSError):
        while True:
            inbox.put(line.recv())
    os._exit(0)
