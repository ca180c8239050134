"""A scratch stand-in for a study folder, so that looking at a run changes nothing in it."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from balearn.base.cache import cache_scratch
from balearn.study import stamps
from balearn.study.folder import StudyFolder
from balearn.study.launch.selection import with_dependents
from balearn.study.plan.jobs import Plan


@contextmanager
def preview(folder: StudyFolder, plan: Plan, redo: Collection[str]) -> Iterator[StudyFolder]:
    """Laid out as `folder` would be once it had adopted `plan` and discarded the jobs in `redo`.

    No output is a link, since Snakemake refuses one that it could not overwrite.
    """
    found = {wanted: path for path, wanted in folder.files_of(plan)}
    gone = with_dependents(plan, redo)
    with cache_scratch() as scratch:

        def place(path: Path) -> Path:
            (new := scratch / path.relative_to(folder.root)).parent.mkdir(
                parents=True, exist_ok=True
            )
            return new

        for job in plan.jobs.values():
            if (output := folder.root / job.output) in found and job.id not in gone:
                place(output).touch()
            for path in (folder.checkpoints(job), folder.progress(job)):
                if path in found and job.id not in redo:
                    place(path).symlink_to(found.pop(path))
        for stage in stamps.STAGES:
            for name in (stamps.stamp_of(stage), *stamps.read_stamp(folder, stage)["files"]):
                if (path := folder.root / name).is_file():
                    shutil.copyfile(path, place(path))
        yield StudyFolder(Path(scratch))
