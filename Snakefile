# download, search, cell, aggregate, tables and figures, page. docs/running.md describes the rules.

from balearn.study.launch.pipeline import Pipeline
from balearn.study.stamps import RESULT_FILES


configfile: f"{workflow.current_basedir}/config.yaml"


study = Pipeline(workflow, config)


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/search.smk"
include: "workflow/rules/grid.smk"
include: "workflow/rules/report.smk"


rule all:
    """The results and the report of the whole study."""
    default_target: True
    input:
        study.path("results.parquet"),
        study.path("tables/labels_to_accuracy.csv"),
        study.path("report.html"),
