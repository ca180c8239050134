"""Run one stage of the report of the study in the current folder: stage.py STAMP."""

import sys
from pathlib import Path

from balearn.report.stages import finish_stage
from balearn.study.folder import StudyFolder

finish_stage(Path(sys.argv[1]).name.partition("-")[0], StudyFolder(Path.cwd()))
