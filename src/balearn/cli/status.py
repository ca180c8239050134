"""`balearn status`: what is done, running, failed and waiting."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from balearn.cli import display
from balearn.study.folder import StudyFolder
from balearn.study.plan.jobs import Plan
from balearn.study.status import StudyStatus

_WAITING_SHOWN = 10


def status(options: Namespace) -> int:
    folder = StudyFolder(Path(options.folder).expanduser())
    plan = folder.read_plan()
    now = StudyStatus.read(folder, plan)
    print(json.dumps(_as_record(now, plan), indent=1) if options.json else _as_text(now, folder))
    return 0


def _as_record(now: StudyStatus, plan: Plan) -> dict[str, Any]:
    jobs = {name: asdict(job) for name, job in now.jobs.items()}
    return {
        "live": now.live,
        "seconds_left": now.seconds_left,
        "counts": now.counts("cell"),
        "versions": now.versions,
        "cells": [entry.names | jobs[entry.job] for entry in plan.cells],
        "searches": [entry.names | jobs[entry.job] for entry in plan.searches],
        "other_jobs": [job for job in jobs.values() if job["kind"] not in ("cell", "search")],
    }


def _as_text(now: StudyStatus, folder: StudyFolder) -> str:
    lines = []
    for kind, name in {"search": "Searches", "cell": "Cells"}.items():
        if any((counts := now.counts(kind)).values()):
            lines.append(f"{name}: " + ", ".join(f"{n} {state}" for state, n in counts.items()))
    cells = [job for job in now.jobs.values() if job.kind == "cell"]
    done, rounds = sum(job.steps_done for job in cells), sum(job.steps for job in cells)
    lines.append(f"Rounds: {done:,} of {rounds:,}")
    if now.seconds_left:
        lines.append(f"Time left: about {display.duration(now.seconds_left)}")
    lines += [f"running: {display.position(job)}" for job in now.in_state("running")]
    begun = [job for job in now.in_state("waiting") if job.steps_done]
    lines += [f"waiting: {display.position(job)}" for job in begun[:_WAITING_SHOWN]]
    lines += [display.failure(job, folder.root) for job in now.in_state("failed")]
    lines += now.warnings()
    if len(now.versions) > 1:
        versions = ", ".join(f"{version} ({count})" for version, count in now.versions.items())
        lines.append(f"Cells come from different versions of balearn: {versions}")
    if not now.live and len(now.in_state("done")) < len(now.jobs):
        lines.append("No run is going. The same `balearn run` command goes on from here.")
    return "\n".join(lines)
