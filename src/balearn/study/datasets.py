"""What is known about a dataset before any of it is loaded."""

from pydantic import BaseModel, ConfigDict


class DatasetInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str  # as results show it
    source: str  # a built-in name, or an absolute path
    fingerprint: str  # changes when the images or labels do, and not when they move
    shape: tuple[int, int, int]  # channels, height, width, as prepared
    classes: tuple[str, ...]
    train_counts: tuple[int, ...]  # by class
    test_counts: tuple[int, ...]
    photographs: bool  # may be mirrored, unlike digits
    # What suits this dataset, unless the settings say otherwise.
    trunk: str
    initial: int
    validation: int
    thresholds: tuple[float, ...]
