"""What it takes to build and train a model on a dataset."""

from balearn.settings.datasets import DatasetInfo
from balearn.settings.records import Method, Record, Subset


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
