"""Discarding finished work, so that it is computed again and not read back from a checkpoint."""

import shutil
from collections import defaultdict
from collections.abc import Collection

from balearn.base.locks import wait_for_lock
from balearn.study.folder import StudyFolder
from balearn.study.launch.selection import with_dependents
from balearn.study.plan.file_names import key_of, split_name
from balearn.study.plan.jobs import Plan
from balearn.study.stamps import remove_stamp


def starting_afresh(plan: Plan, chosen: Collection[str]) -> set[str]:
    """The jobs that lose their checkpoints when `chosen` are done again.

    A cell that only follows a search keeps them. They record the winners that it used, so it
    trains again from the first round whose winner has changed.
    """
    others = (name for name in chosen if plan.jobs[name].kind != "search")
    return with_dependents(plan, others) | set(chosen)


def discard(folder: StudyFolder, plan: Plan, chosen: Collection[str]) -> None:
    """Discard the chosen jobs, and the outputs of the cells that follow a chosen search.

    Call it with the folder claimed.
    """
    if not chosen:
        return
    remove_stamp(folder, "aggregate")
    searches = (name for name in chosen if plan.jobs[name].kind == "search")
    affected = with_dependents(plan, searches) | set(chosen)
    # The same job under another budget, or another name, is just as stale.
    files = defaultdict(list)
    for path in folder.root.glob("work/*/*"):
        if (parts := split_name(path.name)) and path.is_file() and path.parent.name != "orders":
            files[parts[1].partition("-")[0]].append(path)
    # Dependents first, so that a kill never leaves one beside a new input.
    for job in (job for job in reversed(plan.jobs.values()) if job.id in affected):
        with wait_for_lock(folder.lock(job)):
            for store in (folder.checkpoints(job), folder.kept(job)):
                if job.id in chosen and store.exists():
                    shutil.rmtree(store)
            for path in [*files[key_of(job.line)], folder.root / job.output]:
                path.unlink(missing_ok=True)
