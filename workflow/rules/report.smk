# A stamp's name changes with the study's settings, so it is what makes these run again.
localrules:
    aggregate,
    tables,
    figures,
    page,


rule aggregate:
    input:
        ancient(study.outputs()),
    output:
        "results.parquet",
        "acquired.parquet",
        "reliability.parquet",
        "trials.parquet",
        "timing.parquet",
        "study.json",
        stamp=study.stamp("aggregate"),
    log:
        "logs/aggregate.log",
    retries: 0
    conda:
        "../../envs/balearn.yaml"
    params:
        run=RUN_STAGE,
    shell:
        "{params.run:q} {output.stamp} >{log} 2>&1"


use rule aggregate as tables with:
    input:
        ancient(rules.aggregate.output),
    output:
        report("tables/labels_to_accuracy.csv", category="Tables"),
        stamp=study.stamp("tables"),
    log:
        "logs/tables.log",


use rule aggregate as figures with:
    input:
        ancient(rules.aggregate.output),
    output:
        stamp=study.stamp("figures"),
    log:
        "logs/figures.log",


use rule aggregate as page with:
    input:
        ancient(rules.tables.output),
        ancient(rules.figures.output),
    output:
        report("report.html", category="Report"),
        stamp=study.stamp("page"),
    log:
        "logs/page.log",
