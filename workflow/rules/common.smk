# A job's name is a hash of what it computes, so an output that exists is up to date. Every input
# is therefore `ancient`: touching a file or moving the folder redoes nothing.

RUN_JOB = [*study.python, str(Path(workflow.basedir, "workflow/scripts/job.py"))]
RUN_STAGE = [*study.python, str(Path(workflow.basedir, "workflow/scripts/stage.py"))]


wildcard_constraints:
    job="[a-z0-9_-]+",


def job_inputs(wildcards):
    return ancient(study.inputs(wildcards.job))


def job_memory(wildcards):
    return study.plan.jobs[wildcards.job].memory_mb
