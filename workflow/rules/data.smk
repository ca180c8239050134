# Downloads run where Snakemake does, since compute nodes may have no internet.


rule download:
    """Find or download a dataset, and write the one copy that all jobs map."""
    input:
        inputs_of("download"),
    output:
        update(study.output("download")),
    log:
        study.log("download"),
    benchmark:
        study.benchmark("download")
    retries: 0
    localrule: True
    conda:
        "../../envs/balearn.yaml"
    params:
        run=study.command("job.py"),
    shell:
        "{params.run:q} --input {input:q} --output {output:q} >>{log:q} 2>&1"


rule fetch:
    """Download a pretrained trunk."""
    input:
        inputs_of("fetch"),
    output:
        update(study.output("fetch")),
    log:
        study.log("fetch"),
    benchmark:
        study.benchmark("fetch")
    retries: 0
    localrule: True
    conda:
        "../../envs/balearn.yaml"
    params:
        run=study.command("job.py"),
    shell:
        "{params.run:q} --input {input:q} --output {output:q} >>{log:q} 2>&1"


rule features:
    """Pass a dataset through a pretrained trunk, once for all cells."""
    input:
        inputs_of("features"),
    output:
        update(study.output("features")),
    log:
        study.log("features"),
    benchmark:
        study.benchmark("features")
    conda:
        "../../envs/balearn.yaml"
    threads: study.threads
    resources:
        **study.resources("features"),
    params:
        run=study.command("job.py"),
    shell:
        "{params.run:q} --input {input:q} --output {output:q} >>{log:q} 2>&1"
