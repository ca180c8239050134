# These run where Snakemake does, since compute nodes may have no internet.
localrules:
    download,
    fetch,


rule download:
    """Find or download a dataset, and write the one copy that all jobs map."""
    output:
        study.output("download", "{job}"),
    log:
        "logs/{job}.log",
    retries: 0
    conda:
        "../../envs/balearn.yaml"
    params:
        run=RUN_JOB,
    shell:
        "{params.run:q} {wildcards.job} >>{log} 2>&1"


# Download a pretrained trunk.
use rule download as fetch with:
    output:
        study.output("fetch", "{job}"),
