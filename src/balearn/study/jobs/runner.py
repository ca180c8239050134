"""Running one job of a study's plan, as its only writer."""

import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from balearn.base.errors import DamagedFileError, DivergedError, InputError
from balearn.base.fingerprints import Sources
from balearn.base.locks import try_lock, wait_for_lock
from balearn.base.plugins import search_in
from balearn.study.folder import StudyFolder
from balearn.study.jobs.context import JobContext
from balearn.study.jobs.own_code import as_planned
from balearn.study.jobs.work import WORK
from balearn.study.plan.file_names import with_paths
from balearn.study.plan.jobs import Execution, Job
from balearn.study.progress import Progress

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run_job(root: Path, name: str, inputs: Sequence[Path] = ()) -> int:
    """Returns the exit status. The cause of a failure goes to the log and to `balearn status`.

    Each of `inputs` is read in place of the planned input that has the same file name.
    """
    folder = StudyFolder(root)
    job, execution = folder.orders.job(name), folder.orders.execution()
    given = {path.name: os.path.relpath(path, root) for path in inputs}
    job = with_paths(job, {path: given.get(Path(path).name, path) for path in job.inputs})
    search_in(execution.plugin_folder)
    # The job holds the lock itself, since it can outlive whatever started it.
    if (lock := try_lock(folder.lock(job), patience=1)) is None:
        print("waiting for an earlier run's job, which is still working on this", flush=True)
        lock = wait_for_lock(folder.lock(job))
    with lock:
        return 0 if folder.is_finished(job) else _attempt(folder, execution, job)


def own_sources(job: Job, execution: Execution) -> Sources | None:
    """The user's files that the job may import, or None if it names no code but balearn's."""
    fields = job.model_dump(exclude={"dataset": True, "setup": {"dataset", "subset"}})
    targets = {text for text in _texts(fields) if text in execution.sources}
    if all(target.startswith("balearn.") for target in targets):
        return None
    return {name: file for target in targets for name, file in execution.sources[target].items()}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _attempt(folder: StudyFolder, execution: Execution, job: Job) -> int:
    progress = Progress(folder.progress(job), job.steps)
    handlers = {number: signal.signal(number, _interrupt) for number in STOP_SIGNALS}
    try:
        progress.update(state="running")
        # Leaving the block also forgets which warnings were shown, so each job gets its own.
        with warnings.catch_warnings(), as_planned(own_sources(job, execution) or {}):
            warnings.showwarning = lambda message, *_, **__: progress.notify(str(message))
            WORK[job.kind](job, JobContext(folder, execution, job, progress))
        progress.update(state="done", done=progress.record["total"])
        return 0
    except KeyboardInterrupt:
        progress.update(state="stopped")
        print("stopped; finished steps are kept", file=sys.stderr)
    except (Exception, SystemExit) as error:
        expected = isinstance(error, InputError | DivergedError | DamagedFileError)
        progress.update(state="failed", cause=str(error) if expected else _cause(error))
        print(error if expected else traceback.format_exc(), file=sys.stderr)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return 1


def _interrupt(number: int, frame: FrameType | None) -> None:
    for each in STOP_SIGNALS:  # a second one would cut short the record of the first
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _cause(error: BaseException) -> str:
    text = f"{type(error).__name__}: {str(error)[:500]}".removesuffix(": ")
    signs = ("MemoryError", "can't allocate memory", "out of memory")
    return f"out of memory ({text})" if any(sign in text for sign in signs) else text
