"""Running several short jobs one after another, so that torch and the data are loaded once.

A worker process does the jobs. If one kills it, this process records why and starts a new worker
for the rest. A job that fails or runs a user's code may leave anything behind in memory, so it is
also its worker's last.
"""

import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from balearn.base.hardware import versions
from balearn.base.storage import write_json
from balearn.study.folder import StudyFolder, log_of
from balearn.study.jobs.runner import STOP_SIGNALS, own_sources, run_job
from balearn.study.status import record_cut_off


def run_pack(root: Path, name: str, inputs: Sequence[Path] = ()) -> int:
    """Returns the exit status: 0 if every job has finished."""
    folder, began = StudyFolder(root), time.time()
    pack = folder.orders.pack(name)
    left = [job for job, output in pack.jobs.items() if not (root / output).exists()]
    _load_libraries(pack.of)
    processes = multiprocessing.get_context("fork")
    taken, stopped = processes.RawValue("i", 0), []

    def stop(number: int, frame: object) -> None:
        stopped.append(number)
        for child in multiprocessing.active_children():
            child.terminate()

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    while taken.value < len(left) and not stopped:
        worker = processes.Process(target=_work, args=(folder, left, taken, inputs, os.getpid()))
        worker.start()
        worker.join()
        if worker.exitcode and taken.value and not stopped:
            record_cut_off(folder, folder.orders.job(left[taken.value - 1]), began)
    if unfinished := [job for job in left if not (root / pack.jobs[job]).exists()]:
        print("unfinished:", *unfinished, sep="\n  ", file=sys.stderr)
        return 1
    write_json(root / pack.output, {"jobs": list(pack.jobs)}, durable=False)
    return 0


def _load_libraries(kind: str) -> None:
    """Before the fork, so that a new worker has them at once. Nothing here may start CUDA."""
    for module in (f"balearn.study.jobs.{kind}", "pyarrow.parquet", "pandas"):
        import_module(module)
    versions()
    gc.freeze()


def _work(
    folder: StudyFolder, names: list[str], taken: Any, inputs: Sequence[Path], parent: int
) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    execution, pack_log = folder.orders.execution(), os.dup(1)
    while taken.value < len(names) and os.getppid() == parent:
        taken.value += 1
        name = names[taken.value - 1]
        os.write(pack_log, f"log: {log_of(name)}\n".encode())
        _print_to(folder.root / log_of(name))
        status = run_job(folder.root, name, inputs)
        if status or own_sources(folder.orders.job(name), execution) is not None:
            sys.exit(status)


def _print_to(log: Path) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    log.unlink(missing_ok=True)  # as Snakemake does before a job
    with log.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
