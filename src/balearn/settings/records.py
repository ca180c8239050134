"""Settings once they are resolved: frozen, complete, and fit to store as JSON."""

from typing import Any

from pydantic import BaseModel, ConfigDict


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
