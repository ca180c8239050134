"""A plan and its jobs. Each job holds just the settings that it needs."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from balearn.study.datasets import DatasetInfo
from balearn.study.settings import Loop, Resources


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Method(Record):
    """A model, function or recipe, with every option filled in."""

    base: str
    options: dict[str, Any]


class Subset(Record):
    """The part of a dataset that a study uses."""

    classes: tuple[int, ...]
    pool_size: int | None
    test_size: int | None
    seed: int


class Setup(Record):
    """What it takes to build and train a network on a dataset."""

    dataset: DatasetInfo
    subset: Subset
    prepared: str  # paths are relative to the study folder
    features: str | None  # a pretrained trunk's, which then stand in for the images
    trunk: str
    recipe: Method
    model: Method
    hyperparameters: dict[str, int | float]  # unless a search finds better
    samples: int
    precision: str


class BaseJob(Record):
    id: str
    # Jobs that differ only in how far they go share a line: one lock, one set of checkpoints.
    line: str
    title: str
    steps: int = 1
    inputs: tuple[str, ...] = ()
    output: str
    memory_mb: int = 2000


class DataJob(BaseJob):
    kind: Literal["download"] = "download"
    dataset: DatasetInfo


class FetchJob(BaseJob):
    kind: Literal["fetch"] = "fetch"
    trunk: str


class FeaturesJob(BaseJob):
    kind: Literal["features"] = "features"
    dataset: DatasetInfo
    subset: Subset
    prepared: str
    trunk: str


class SearchJob(BaseJob):
    kind: Literal["search"] = "search"
    setup: Setup
    size: int
    validation: int
    searched: tuple[str, ...]
    random_trials: int


class CellJob(BaseJob):
    kind: Literal["cell"] = "cell"
    setup: Setup
    function: Method
    run: int
    initial: int
    validation: int
    loop: Loop
    searches: dict[int, str]  # size -> that search's output


class TimingJob(BaseJob):
    kind: Literal["timing"] = "timing"
    setup: Setup
    batches: int


Job = Annotated[
    DataJob | FetchJob | FeaturesJob | SearchJob | CellJob | TimingJob, Field(discriminator="kind")
]


class Entry(Record):
    """A job under the names that results give it. Renaming a variant keeps its job."""

    job: str
    names: dict[str, str | int]


class Execution(Record):
    """How jobs run, as opposed to what they compute."""

    threads: int
    device: str
    resources: Resources
    plugin_folder: str


class Plan(Record):
    key: str  # changes whenever the results or the report would
    execution: Execution
    jobs: dict[str, Job]
    cells: list[Entry]
    searches: list[Entry]
    timings: list[Entry]
    description: dict[str, Any]  # the part of study.json that is known beforehand
    defaults: dict[str, Any]
