rule search:
    """TPE for one dataset, model and training-set size. The other training rules derive from it."""
    input:
        job_inputs,
    output:
        study.output("search", "{job}"),
    log:
        "logs/{job}.log",
    conda:
        "../../envs/balearn.yaml"
    threads: study.threads
    resources:
        gpu=study.gpus,
        mem_mb=job_memory,
        runtime=study.resources.minutes,
        slurm_account=study.resources.account,
        slurm_partition=study.resources.partition,
    params:
        run=RUN_JOB,
    shell:
        "{params.run:q} {wildcards.job} >>{log} 2>&1"
