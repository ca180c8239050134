# The key in a job's file name is a hash of what it computes, so an output that exists is up to
# date. Its inputs are then `ancient`: touching a file or copying the folder redoes nothing.
# Outputs are flagged `update`, or Snakemake would delete what an earlier run's job just finished.

from pathlib import Path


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


def ancient_unless(to_run, paths):
    """If ancient inputs are made again, Snakemake passes over their job, even a forced one."""
    return paths if to_run else ancient(paths)


def inputs_of(kind):
    return lambda names: ancient_unless(study.is_unfinished(kind, names), study.inputs(kind, names))


def finished_jobs(wildcards):
    return ancient_unless(study.is_stale("aggregate"), study.awaited())


def results_for(stage, *more):
    paths = [*map(study.path, RESULT_FILES), *more]
    return lambda wildcards: ancient_unless(study.is_stale(stage), paths)


def stamp_of_file(stage):
    def stamp(wildcards):
        missing = not Path(study.path(f"{stage}/{wildcards.name}.{wildcards.format}")).exists()
        return ancient_unless(missing or study.is_stale(stage), study.stamp(stage))

    return stamp
