# The key in a job's file name is a hash of what it computes, so an output that exists is up to
# date. Inputs are therefore `ancient`: touching a file or copying the folder redoes nothing.
# Outputs are flagged `update`, or Snakemake would delete what an earlier run's job just finished.


wildcard_constraints:
    dataset=study.word,
    recipe=study.word,
    model=study.word,
    function=study.word,
    trunk=study.word,
    kind=study.word,
    run=r"\d+",
    size=r"\d+",
    key=study.key,


def inputs_of(kind):
    return lambda wildcards: ancient(study.inputs(kind, wildcards))


def finished_jobs(wildcards):
    return ancient(study.awaited())


def made_by(stage, *files):
    """These files of a stage, or else its stamp. They count as new only if it runs again."""
    paths = [study.path(name) for name in files] or [study.stamp(stage)]
    return lambda wildcards: paths if study.is_stale(stage) else ancient(paths)
