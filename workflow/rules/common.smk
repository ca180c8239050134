# The key in a job's file name is a hash of what it computes, so an output that exists is up to
# date. Its inputs are then `ancient`: touching a file or copying the folder redoes nothing.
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


def ancient_unless(remade, paths):
    """Snakemake passes over a job with ancient inputs, even a forced one, if they are made again."""
    return paths if remade else ancient(paths)


def inputs_of(kind):
    return lambda names: ancient_unless(study.is_unfinished(kind, names), study.inputs(kind, names))


def finished_jobs(wildcards):
    return ancient_unless(study.is_stale("aggregate"), study.awaited())


def made_by(stage, *files):
    """These files of a stage, or else its stamp."""
    paths = [study.path(name) for name in files] or [study.stamp(stage)]
    return lambda wildcards: ancient_unless(study.is_stale(stage), paths)
