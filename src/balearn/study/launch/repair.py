"""Clearing away what a crash or a bad disk left, so that Snakemake makes it again."""

from collections.abc import Iterator
from pathlib import Path

from balearn.base.arrays import read_arrays
from balearn.base.errors import DamagedFileError
from balearn.base.storage import read_json, read_table
from balearn.data.prepared import load_prepared
from balearn.study.folder import STAGES, StudyFolder, stamp_of
from balearn.study.plan.jobs import Plan


def discard_damaged(folder: StudyFolder, plan: Plan) -> Iterator[str]:
    """Yields a sentence for each file. A job's checkpoints can write its output again."""
    outputs = {folder.root / job.output: job.kind for job in plan.jobs.values()}
    for path in [*outputs, folder.root / "results.parquet", folder.root / "acquired.parquet"]:
        try:
            if path.suffix == ".parquet" and path.exists():
                read_table(path)
            elif outputs.get(path) == "download" and path.exists():
                load_prepared(path)
            elif outputs.get(path) == "features" and path.exists():
                read_arrays(path)
        except DamagedFileError:
            # Kept, since a result that someone saved over looks damaged too.
            path.replace(aside := path.with_name(f"{path.name}.damaged"))
            yield f"{path} was damaged or changed: it is now {aside.name}, and will be made again"
    for stage in STAGES:
        stamp = folder.root / stamp_of(stage, plan)
        if stamp.exists() and not _is_true(stamp, folder):
            stamp.unlink()


def _is_true(stamp: Path, folder: StudyFolder) -> bool:
    try:
        return all((folder.root / name).exists() for name in read_json(stamp)["files"])
    except DamagedFileError:
        return False
