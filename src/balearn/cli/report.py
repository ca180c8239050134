"""`balearn report`: the tables, figures and page of whatever has finished."""

from argparse import Namespace
from pathlib import Path

from balearn.report.stages import run_stage
from balearn.study.folder import STAGES, StudyFolder
from balearn.study.plan.jobs import Plan


def write_report(folder: StudyFolder, plan: Plan) -> None:
    for stage in STAGES:
        run_stage(stage, folder, plan)


def report(options: Namespace) -> int:
    folder = StudyFolder(Path(options.folder).expanduser().resolve())
    write_report(folder, folder.read_plan())
    print(f"Report: {folder.root / 'report.html'}")
    return 0
