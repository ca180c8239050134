"""`balearn run`: plan a study, hand it to Snakemake, and follow it."""

import signal
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from balearn.base.errors import InputError
from balearn.base.hardware import visible_gpus
from balearn.base.locks import is_held
from balearn.base.storage import write_json
from balearn.cli import display
from balearn.cli.report import write_report
from balearn.settings.reading import apply_assignments, read_study
from balearn.study.folder import STAGES, StudyFolder, log_of
from balearn.study.launch import snakemake_process
from balearn.study.launch.pipeline import anchor_paths, plan_study
from balearn.study.launch.repair import discard_damaged
from balearn.study.plan.jobs import Plan
from balearn.study.progress import forget_outcome
from balearn.study.status import StudyStatus, record_cut_off_jobs

# Snakemake's options that only show something.
_VIEWS = {
    *("dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary", "lint"),
    *("list_rules", "list_target_rules", "list_changes", "list_untracked", "list_conda_envs"),
}


def run(options: Namespace) -> int:
    extra: list[str] = options.snakemake
    asked = snakemake_process.options_in(extra)
    if asked & {"config", "configfile", "directory"}:
        raise InputError(
            "give settings with --set and the folder with --out, not through Snakemake"
        )
    arguments = [*extra, *snakemake_process.profile_arguments(options.profile, options.cores)]
    folder = StudyFolder(Path(options.out).expanduser().resolve())
    if folder.root.exists() and not folder.root.is_dir():
        raise InputError(f"--out {options.out} is a file, and should be a folder")
    anchor_paths(Path.cwd())
    given, base = read_study(options.study)
    plan = plan_study(apply_assignments(given, options.set), base, folder)
    for notice in plan.description["notices"]:
        print(f"note: {notice}", file=sys.stderr if asked & _VIEWS else sys.stdout)
    if asked & _VIEWS:
        return _look(folder, plan, arguments)
    if options.dry_run or "dryrun" in asked:
        return _dry_run(folder, plan, arguments, options.cores)
    local = not (options.profile or asked & {"executor", "profile"})
    if local and plan.execution.device == "cuda" and not visible_gpus():
        from balearn.kernels.device import choose_device

        choose_device("cuda")  # torch has the last word, and refuses here rather than in each job
    with folder.claim():
        folder.adopt(plan)
        for sentence in discard_damaged(folder, plan):
            print(f"warning: {sentence}")
        for job in StudyStatus.read(folder, plan).in_state("failed"):
            forget_outcome(folder.progress(plan.jobs[job.id]))
        for orphan in (job for job in plan.jobs.values() if is_held(folder.lock(job))):
            print(f"note: an earlier run's job is still at {orphan.title}; this run waits for it")
        return _execute(folder, plan, arguments)


def _dry_run(folder: StudyFolder, plan: Plan, arguments: list[str], cores: int | None) -> int:
    from balearn.cli.estimate import print_estimate

    if code := _look(folder, plan, [*arguments, "--dry-run", "--quiet", "rules", "host"]):
        return code
    print_estimate(folder, plan, cores)
    return 0


def _look(folder: StudyFolder, plan: Plan, arguments: list[str]) -> int:
    """Ask Snakemake about `plan`, without making it the folder's."""
    sys.stdout.flush()
    with tempfile.TemporaryDirectory() as scratch:
        plan_file = Path(scratch, "plan.json")
        write_json(plan_file, plan.model_dump(mode="json"))
        root = folder.root if folder.root.exists() else Path(scratch)
        return 2 if snakemake_process.start(root, plan_file, arguments).wait() else 0


def _execute(folder: StudyFolder, plan: Plan, arguments: list[str]) -> int:
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.append(number))
    log = folder.root / log_of("snakemake")
    log.parent.mkdir(exist_ok=True)
    status, started = StudyStatus.read(folder, plan), time.time()
    with log.open("wb") as file:
        process = snakemake_process.start(folder.root, folder.plan_file, arguments, file)
    with display.following() as show:
        while process.poll() is None and not received:
            show(status := StudyStatus.read(folder, plan, status))
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=1 + len(plan.jobs) / 500)
    if received:
        snakemake_process.stop(process, already_told=received[0] == signal.SIGINT)
        print(
            "Stopped. Finished work is kept: the same command goes on from here.", file=sys.stderr
        )
        return 128 + received[0]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    record_cut_off_jobs(folder, plan, started, last_said="stopped")
    status = StudyStatus.read(folder, plan)
    for notice in display.notices(status):
        print(notice)
    counts = status.counts("cell")
    print(f"{counts['done']} of {sum(counts.values())} cells done.", flush=True)
    if process.returncode:
        return _explain_failure(folder, plan, status, process.returncode)
    if (report := folder.root / "report.html").exists():
        print(f"Report: {report}")
    return 0


def _explain_failure(folder: StudyFolder, plan: Plan, status: StudyStatus, code: int) -> int:
    failed = status.in_state("failed")
    for job in failed:
        print(display.failure(job, folder.root), file=sys.stderr)
    if failed and status.counts("cell")["done"]:
        write_report(folder, plan)
        print(f"Report of what finished: {folder.root / 'report.html'}")
    if not failed:
        logs = [folder.root / log_of(name) for name in ("snakemake", *STAGES)]
        print(f"Snakemake ended with status {code}.", file=sys.stderr)
        for log in logs:
            if log.exists() and (lines := log.read_text(errors="replace").splitlines()):
                print(f"The end of {log}:", *lines[-15:], sep="\n  ", file=sys.stderr)
    print("Finished work is kept: the same command runs only what is missing.", file=sys.stderr)
    return 2 if code == 2 else 1  # Snakemake's 2 is a bad argument
