"""The stages after training: aggregate, then tables and figures, then the page."""

from balearn.base.plugins import load
from balearn.base.storage import write_json
from balearn.report.outputs import read_manifest
from balearn.study.folder import StudyFolder, stamp_of
from balearn.study.plan.jobs import Plan

_WRITERS = {
    "tables": "balearn.report.tables:write_tables",
    "figures": "balearn.report.figures:write_figures",
    "page": "balearn.report.page:write_page",
}


def run_stage(stage: str, folder: StudyFolder, plan: Plan) -> None:
    if stage == "aggregate":
        from balearn.study.jobs.aggregate import aggregate

        aggregate(folder, plan)
    else:
        load(_WRITERS[stage])(folder.root)


def finish_stage(stage: str, folder: StudyFolder) -> None:
    """Run a stage of a complete study, and leave its stamp."""
    plan = folder.read_plan()
    run_stage(stage, folder, plan)
    # No rule can name these files beforehand, so the stamp lists them.
    files = [f"{stage}/{name}" for name in read_manifest(folder.root / stage).get("files", [])]
    write_json(folder.root / stamp_of(stage, plan), {"files": files})
