"""The stages after training: aggregate, then tables and figures, then the page."""

from balearn.base.plugins import load
from balearn.report.outputs import read_manifest
from balearn.study import stamps
from balearn.study.folder import StudyFolder

_WRITERS = {
    "tables": "balearn.report.tables:write_tables",
    "figures": "balearn.report.figures:write_figures",
    "page": "balearn.report.page:write_page",
}


def run_stage(stage: str, folder: StudyFolder) -> None:
    """Run a stage on whatever has finished, and leave its stamp."""
    stamps.remove_stamp(folder, stage)
    if stage == "aggregate":
        from balearn.study.jobs.aggregate import aggregate

        state = stamps.state_of_jobs(folder, plan := folder.read_plan())
        aggregate(folder, plan)
        files = list(stamps.RESULT_FILES)
    else:
        state = stamps.state_of_results(folder)
        load(_WRITERS[stage])(folder.root)
        written = read_manifest(folder.root / stage).get("files", [])
        files = [stamps.PAGE] if stage == "page" else [f"{stage}/{name}" for name in written]
    stamps.write_stamp(folder, stage, state, files)


def write_report(folder: StudyFolder) -> None:
    for stage in stamps.STAGES:
        run_stage(stage, folder)
