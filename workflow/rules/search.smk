rule search:
    """Search hyperparameters by TPE, for one dataset, model and training-set size."""
    input:
        inputs_of("search"),
    output:
        update(study.output("search")),
    log:
        study.log("search"),
    benchmark:
        study.benchmark("search")
    conda:
        "../../envs/balearn.yaml"
    threads: study.threads
    resources:
        **study.resources("search"),
    params:
        run=study.command("job.py"),
    shell:
        "{params.run:q} --input {input:q} --output {output:q} >>{log:q} 2>&1"
