"""Keeping Snakemake from submitting again and again a job that will always fail."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from balearn.study.folder import StudyFolder
from balearn.study.plan.jobs import Job
from balearn.study.progress import read_progress

# Attempts in a row that end alike, with no further step done. An error may be the node's fault
# the first time. Being stopped may be bad luck twice, and is then a limit that is too low.
_ALIKE_AFTER_ERRORS, _ALIKE_AFTER_STOPS = 2, 3


def limit_retries(
    executor: Any, folder: StudyFolder, jobs_of: Callable[[Any], Sequence[Job]]
) -> None:
    """`jobs_of` gives the study's jobs that one of Snakemake's jobs does."""
    usual = executor.handle_job_error  # called just before Snakemake decides on another attempt
    endings: dict[Any, dict[float, Any]] = defaultdict(dict)

    def handle_job_error(job: Any) -> None:
        usual(job)
        left = [each for each in jobs_of(job) if not folder.is_finished(each)]
        records = [read_progress(folder.progress(each)) for each in left]
        if not any(record.get("state", "waiting") != "waiting" for record in records):
            return
        # By time, so that an attempt which never started does not count.
        latest = max(record.get("time", 0) for record in records)
        ending = endings[job][latest] = [(r.get("state"), r.get("done")) for r in records]
        errors = all(state == "failed" for state, _ in ending)
        enough = _ALIKE_AFTER_ERRORS if errors else _ALIKE_AFTER_STOPS
        if list(endings[job].values())[-enough:] == [ending] * enough:
            job.attempt = max(job.attempt, job.restart_times + 1)

    executor.handle_job_error = handle_job_error
