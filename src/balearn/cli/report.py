"""`balearn report`: the tables, figures and page of whatever has finished."""

from argparse import Namespace
from pathlib import Path

from balearn.report.stages import write_report
from balearn.study.folder import StudyFolder
from balearn.study.launch.repair import discard_damaged
from balearn.study.stamps import PAGE


def report(options: Namespace) -> int:
    folder = StudyFolder(Path(options.folder).expanduser().resolve())
    for warning in discard_damaged(folder, folder.read_plan()):
        print(f"warning: {warning}")
    write_report(folder)
    print(f"Report: {folder.root / PAGE}")
    return 0
