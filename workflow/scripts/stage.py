"""Run stages of a study's report. Each is named by its stamp, STUDY/work/stamps/STAGE.json."""

from argparse import ArgumentParser
from pathlib import Path

from balearn.report.stages import run_stage
from balearn.study.folder import StudyFolder

parser = ArgumentParser(description=__doc__)
parser.add_argument("--input", nargs="*", type=Path, default=[], help="the first is in the study")
parser.add_argument("--output", nargs="+", type=Path, required=True)
options = parser.parse_args()
for stamp in options.output:
    root = options.input[0].parent if options.input else stamp.parents[2]
    run_stage(stamp.stem, StudyFolder(root.absolute()))
