"""Run one job of the study in the current folder: job.py JOB."""

import sys
from pathlib import Path

from balearn.study.jobs.runner import run_job

sys.exit(run_job(Path.cwd(), sys.argv[1]))
