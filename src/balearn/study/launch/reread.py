"""Keeping the results of a study from an earlier release whose data is now read differently."""

import shutil
from collections.abc import Iterator
from typing import Any

from balearn.base.errors import DamagedFileError
from balearn.base.seeds import digest
from balearn.base.storage import read_json
from balearn.data.images.files import EARLIER_RESULTS
from balearn.study import stamps
from balearn.study.folder import StudyFolder
from balearn.study.plan.jobs import Plan


def keep_earlier_results(folder: StudyFolder, plan: Plan) -> Iterator[str]:
    """Call it before the folder adopts `plan`. Yields a sentence for each such dataset."""
    now = {dataset["name"]: dataset.get("contents") for dataset in plan.description["datasets"]}
    changed = [
        old["name"]
        for old in _released_datasets(folder)
        if (contents := now.get(old["name"]))
        and contents != old.get("contents")
        and digest([contents, old["shape"]]) != old["fingerprint"]  # all that 0.1.0 recorded
    ]
    if not changed:
        return
    aside = folder.root / EARLIER_RESULTS
    for name in (*stamps.RESULT_FILES, stamps.PAGE, "tables", "figures"):
        if (path := folder.root / name).is_dir():
            shutil.copytree(path, aside / name, dirs_exist_ok=True)
        elif path.exists():
            aside.mkdir(exist_ok=True)
            shutil.copy2(path, aside / name)
    kept = f", and its result files are copied to {aside}" * aside.exists()
    for name in changed:
        yield (
            f"{name} is not the data that an earlier balearn trained on here: it is now read "
            "differently, or its files have changed. Its cells are trained anew. The earlier ones "
            f"stay in work/{kept}"
        )


def _released_datasets(folder: StudyFolder) -> list[dict[str, Any]]:
    try:
        datasets = read_json(folder.plan_file)["description"]["datasets"]
    except (OSError, DamagedFileError, KeyError):
        return []
    return [dataset for dataset in datasets if "near_copies" not in dataset]
