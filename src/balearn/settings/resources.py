"""What jobs ask of a machine or a cluster."""

from pydantic import Field

from balearn.settings.section import Name, Section, Whole


class Resources(Section):
    """What training jobs ask for. Changing these never retrains."""

    jobs_per_gpu: Whole = Field(1, ge=1, le=64)
    """Jobs that share one local GPU."""
    cells_per_job: Whole | None = Field(None, ge=1)
    """At most this many short cells share a process, or a cluster job; null goes by their size."""
    memory_mb: Whole | None = Field(None, ge=1)
    """Memory per job; null estimates it from the dataset."""
    minutes: Whole = Field(240, ge=1)
    """Time limit per job on a cluster. A job that reaches it is resubmitted and continues."""
    account: Name | None = Field(None, pattern=r"^[\w.@+-]+$")
    """Slurm account; null is your default."""
    partition: Name | None = Field(None, pattern=r"^[\w.,+-]+$")
    """Slurm partition; null is the cluster's default."""
