"""Running one job of a study's plan, as its only writer."""

import signal
import sys
import traceback
import warnings
from pathlib import Path
from types import FrameType

from pydantic import TypeAdapter

from balearn.base.errors import DamagedFileError, DivergedError, InputError
from balearn.base.locks import try_lock, wait_for_lock
from balearn.base.plugins import search_in
from balearn.base.storage import read_json
from balearn.study.folder import StudyFolder
from balearn.study.jobs.context import JobContext
from balearn.study.jobs.work import WORK
from balearn.study.plan.jobs import Execution, Job
from balearn.study.progress import Progress


def run_job(root: Path, name: str) -> int:
    """Returns the exit status. The cause of a failure goes to the log and to `balearn status`."""
    folder = StudyFolder(root)
    plan = read_json(folder.plan_file)
    job: Job = TypeAdapter(Job).validate_python(plan["jobs"][name])
    execution = Execution.model_validate(plan["execution"])
    search_in(execution.plugin_folder)
    # The job holds the lock itself, since it can outlive whatever started it.
    if (lock := try_lock(folder.lock(job), patience=1)) is None:
        print("waiting for an earlier run's job, which is still working on this", flush=True)
        lock = wait_for_lock(folder.lock(job))
    with lock:
        progress = Progress(folder.progress(job), job.steps)
        signal.signal(signal.SIGTERM, _interrupt)
        warnings.showwarning = lambda message, *_, **__: progress.notify(str(message))
        try:
            progress.update(state="running")
            WORK[job.kind](job, JobContext(folder, execution, job, progress))
        except KeyboardInterrupt:
            progress.update(state="stopped")
            print("stopped; finished steps are kept", file=sys.stderr)
            return 1
        except Exception as error:
            expected = isinstance(error, InputError | DivergedError | DamagedFileError)
            progress.update(state="failed", cause=str(error) if expected else _cause(error))
            print(error if expected else traceback.format_exc(), file=sys.stderr)
            return 1
        progress.update(state="done", done=progress.record["total"])
    return 0


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _cause(error: Exception) -> str:
    text = f"{type(error).__name__}: {str(error)[:500]}".removesuffix(": ")
    signs = ("MemoryError", "can't allocate memory", "out of memory")
    return f"out of memory ({text})" if any(sign in text for sign in signs) else text
