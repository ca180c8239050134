# A stage's stamp lists the files that it wrote: which tables and figures a study has depends on
# its results.


# Its inputs are too many for a command line, so the script finds them in the plan.
rule aggregate:
    """Gather the finished jobs into the result files."""
    input:
        finished_jobs,
    output:
        [study.path(name) for name in RESULT_FILES],
        stamp=study.stamp("aggregate"),
    log:
        study.log("aggregate"),
    benchmark:
        study.benchmark("aggregate")
    retries: 0
    localrule: True
    conda:
        "../../envs/balearn.yaml"
    params:
        run=study.command("stage.py"),
    shell:
        "{params.run:q} --output {output.stamp:q} >{log:q} 2>&1"


rule tables:
    """Write every table as CSV, Markdown and LaTeX."""
    input:
        results_for("tables"),
    output:
        stamp=study.stamp("tables"),
    log:
        study.log("tables"),
    benchmark:
        study.benchmark("tables")
    retries: 0
    localrule: True
    conda:
        "../../envs/balearn.yaml"
    params:
        run=study.command("stage.py"),
    shell:
        "{params.run:q} --input {input:q} --output {output.stamp:q} >{log:q} 2>&1"


rule table:
    """One table, by its path. It fails, and lists the study's tables, if there is no such table."""
    input:
        stamp_of_file("tables"),
    output:
        report(update(study.path("tables/{name}.{format}")), category="Tables"),
    log:
        study.log("tables/{name}.{format}"),
    benchmark:
        study.benchmark("tables/{name}.{format}")
    wildcard_constraints:
        name="[^/]+",
        format="csv|md|tex",
    retries: 0
    localrule: True
    conda:
        "../../envs/balearn.yaml"
    params:
        run=study.command("pick.py"),
    shell:
        "{params.run:q} {input:q} {output:q} 2>&1 | tee {log:q} >&2"


rule figures:
    """Draw every figure as PNG and PDF."""
    input:
        results_for("figures"),
    output:
        stamp=study.stamp("figures"),
    log:
        study.log("figures"),
    benchmark:
        study.benchmark("figures")
    retries: 0
    localrule: True
    conda:
        "../../envs/balearn.yaml"
    params:
        run=study.command("stage.py"),
    shell:
        "{params.run:q} --input {input:q} --output {output.stamp:q} >{log:q} 2>&1"


rule figure:
    """One figure, by its path. It fails, and lists the study's figures, if there is no such figure."""
    input:
        stamp_of_file("figures"),
    output:
        report(update(study.path("figures/{name}.{format}")), category="Figures"),
    log:
        study.log("figures/{name}.{format}"),
    benchmark:
        study.benchmark("figures/{name}.{format}")
    wildcard_constraints:
        name="[^/]+",
        format="png|pdf",
    retries: 0
    localrule: True
    conda:
        "../../envs/balearn.yaml"
    params:
        run=study.command("pick.py"),
    shell:
        "{params.run:q} {input:q} {output:q} 2>&1 | tee {log:q} >&2"


rule page:
    """Write report.html, one file that holds the verdict, the tables and the figures."""
    input:
        results_for("page", study.stamp("tables"), study.stamp("figures")),
    output:
        report(study.path("report.html"), category="Report"),
        stamp=study.stamp("page"),
    log:
        study.log("page"),
    benchmark:
        study.benchmark("page")
    retries: 0
    localrule: True
    conda:
        "../../envs/balearn.yaml"
    params:
        run=study.command("stage.py"),
    shell:
        "{params.run:q} --input {input:q} --output {output.stamp:q} >{log:q} 2>&1"
