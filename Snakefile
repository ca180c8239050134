# download, search, one job per cell, aggregate, tables and figures, page.

from pathlib import Path

from balearn.study.launch.pipeline import Pipeline


configfile: Path(workflow.basedir, "config.yaml")


study = Pipeline(workflow, config)


workdir: study.folder.root


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/search.smk"
include: "workflow/rules/grid.smk"
include: "workflow/rules/report.smk"


onstart:
    study.start()


onerror:
    study.note_failures()


rule all:
    default_target: True
    input:
        study.outputs(),
        rules.aggregate.output,
        rules.tables.output,
        rules.figures.output,
        rules.page.output,
