"""A variant of a dataset, whose training set is made harder in a stated way."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from balearn.base.errors import unknown_name
from balearn.settings.section import Name, Real, Section, Whole, as_text


class Hardships(Section):
    repeat: Whole = Field(1, ge=1, le=100)
    """Copies of each training image."""
    pixel_noise: Real = Field(0.0, ge=0, le=10)
    """Gaussian noise on each copy, as a share of the pixels' standard deviation."""
    label_noise: Real = Field(0.0, ge=0, lt=1)
    """The share of training images whose label is another class's."""
    imbalance: Real = Field(1.0, ge=1)
    """The later half of the classes is made this many times rarer."""
    junk: Real = Field(0.0, ge=0, le=0.9)
    """The share of the pool that is of no class. Its label is paid for, and teaches nothing."""


class DatasetVariant(Hardships):
    """A dataset under a name of your choice, perhaps with a harder training set."""

    name: Annotated[str, BeforeValidator(as_text)] = Field(min_length=1, max_length=100)
    """What results call it."""
    base: Name | None = None
    """A built-in dataset or a path. Omitted, it is `name`."""

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_name("key", str(key), cls.model_fields))
        return given


DatasetEntry = Annotated[
    Annotated[Name, Tag("1")] | Annotated[DatasetVariant, Tag("{}")],
    Discriminator(lambda value: "{}" if isinstance(value, dict | DatasetVariant) else "1"),
]


class Scenario(Hardships):
    """All that it takes to make a variant's training set from its base's."""

    base: str  # as results would call it
    base_fingerprint: str
    base_counts: tuple[int, ...]
    classes: tuple[int, ...]  # those that the study uses; the others are left out
    seed: int

    @property
    def rare_classes(self) -> tuple[int, ...]:
        return self.classes[(len(self.classes) + 1) // 2 :] if self.imbalance > 1 else ()

    @property
    def distinct_counts(self) -> tuple[int, ...]:
        """The images that each class keeps, before they are copied."""
        used, rare = set(self.classes), set(self.rare_classes)
        return tuple(
            max(1, round(count / self.imbalance)) if label in rare else count * (label in used)
            for label, count in enumerate(self.base_counts)
        )

    @property
    def junk_count(self) -> int:
        return round(self.repeat * sum(self.distinct_counts) * self.junk / (1 - self.junk))
