"""Every setting of a study. `make docs` puts the docstrings in the manual and the JSON schema."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from balearn.base.errors import unknown_name
from balearn.settings.fields import Listed, Name, Real, Section, Whole
from balearn.settings.recipes import Frugal, Gal2017, Kirsch2019, OwnRecipe, RecipeSection, Thesis

NearCopies = Literal["apart", "anywhere"]
Start = Literal["balanced", "random", "clustered", "variance"]  # how the first batch is chosen
When = Literal["auto", "always", "never"]
TrunkPrecision = Literal["fast", "float"]
AUTO = "auto"  # for a recipe: the one that suits each dataset

# A union that is told apart by this gives one member's error, and not one for each member.
_PLAIN, _MAPPING = Tag("1"), Tag("{}")
_BY_SHAPE = Discriminator(lambda value: "{}" if isinstance(value, dict | Section) else "1")


class Variant(Section):
    """A model, function or recipe with options, under a name of your choice."""

    model_config = ConfigDict(extra="allow")

    name: Name = Field(max_length=100)
    """What results call it."""
    base: str | None = None
    """What it is a variant of. Omitted, it is `name`."""


def split_variant(entry: str | Variant) -> tuple[str, str, dict[str, Any]]:
    """An entry's name, base and options."""
    if isinstance(entry, str):
        return entry, entry, {}
    return entry.name, entry.base or entry.name, dict(entry.model_extra or {})


class ScenarioOptions(Section):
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


class DatasetVariant(ScenarioOptions):
    """A dataset under a name of your choice, perhaps with a harder training set."""

    name: Name = Field(max_length=100)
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


def _one_size_or_from_zero(sizes: int | dict[int, int]) -> int | dict[int, int]:
    if isinstance(sizes, int):
        return sizes
    if 0 not in sizes:
        raise ValueError("should give the size from 0 labels on too, as {0: 10, 300: 100} does")
    return dict(sorted(sizes.items())) if len(set(sizes.values())) > 1 else sizes[0]


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
        b"\0\0\0\0".decode(name, "ignore")
    except (LookupError, ValueError):
        raise ValueError("should name an encoding, such as utf-8, cp1252 or shift_jis") from None
    return name


Methods = Annotated[list[Name | Variant], Listed, Field(min_length=1)]
DatasetEntry = Annotated[Annotated[Name, _PLAIN] | Annotated[DatasetVariant, _MAPPING], _BY_SHAPE]
_Size = Annotated[Whole, Field(ge=1)]
_ByLabels = dict[Annotated[Whole, Field(ge=0)], _Size]
BatchSizes = Annotated[
    Annotated[_Size, _PLAIN] | Annotated[_ByLabels, _MAPPING],
    _BY_SHAPE,
    AfterValidator(_one_size_or_from_zero),
]


class Reading(Section):
    """How your own data is read."""

    include: Annotated[list[Name], Listed] = []
    """Patterns such as `*.jpg` or `day1/*`: only images that fit one are taken. `*` also takes
    masks and recycle bins."""
    exclude: Annotated[list[Name], Listed] = []
    """Patterns of images or folders to leave out."""
    encoding: Annotated[Name, AfterValidator(_known_encoding)] | None = None
    """Of tables of labels, such as `cp1252`; null detects it."""
    label_column: Name | None = None
    """A table's column of labels, by name or, with no header, by number; null is the only one
    that could be."""
    group_by: Name | None = None
    """Which images belong together, as a patient's do: `folder`, or the name of a table's column or
    of an `.npz`'s array. No split that balearn makes parts a group."""
    near_copies: NearCopies = "apart"
    """`apart` keeps near copies on one side of a held-out test set, and test images out of the
    pool. `anywhere` does not look."""
    hierarchy: When = "auto"
    """Whether a class is named with its parents, as `Fruit/Apple`: `always`, `never`, or `auto` for
    a taxonomy but not for nested folders."""
    scale_columns: When = "auto"
    """Whether each column of features is standardised by itself: `always`, `never`, or `auto` where
    their units differ."""

    @model_validator(mode="after")
    def _groups_are_no_labels(self) -> "Reading":
        if self.group_by == self.label_column and self.group_by not in (None, "folder"):
            raise ValueError(f"the column {self.group_by!r} cannot hold both groups and labels")
        return self


class Data(Reading):
    """Which images a study uses."""

    pool_size: Whole | None = Field(None, ge=1)
    """A seeded subset as the pool; null is all."""
    test_size: Whole | None = Field(None, ge=1)
    """A seeded subset as the test set; null is all."""
    initial: Whole | None = Field(None, ge=2)
    """Training labels in round 0; null suits the dataset (MNIST 20, CIFAR-10 100)."""
    validation: Whole | None = Field(None, ge=1)
    """Validation labels; null suits the dataset (MNIST 100, CIFAR-10 250)."""
    classes: Annotated[list[Name], Listed, Field(min_length=2)] | None = None
    """The classes to use, by name; null is all."""
    image_size: Whole | None = Field(None, ge=4, le=1024)
    """The side that your own images are resized to; null suits them and the trunk."""
    start: Annotated[list[Start], Listed, Field(min_length=1)] | None = None
    """The first batch is `balanced`, `random`, `clustered` or chosen by `variance`; null is the
    recipe's way. A list compares them."""
    same_start: bool = True
    """Rivals start from the same labels. If false, `gp` with `variance_reduction` chooses its own
    in place of `clustered` ones."""
    pool_per_run: bool = False
    """Each run draws its own pool: `pool_size` images, or else half of the training set."""


class Loop(Section):
    """The acquisition loop."""

    budget: Whole = Field(5000, ge=2)
    """Stop at this many training labels."""
    batch: BatchSizes = 10
    """Images per round. `{0: 10, 300: 100}` is 10, then 100 from 300 labels on."""
    samples: Whole = Field(40, ge=1, le=10_000)
    """Posterior samples, to evaluate and to acquire."""
    candidates: Whole | None = Field(None, ge=1)
    """Pool images scored per round; null is all."""
    scoring: Literal["auto", "screen", "exact"] = "auto"
    """`screen` scores the pool cheaply, then its best exactly; `exact` does not. `auto` screens
    where that was measured to pick the same images."""
    rescore: Real = Field(0.01, gt=0, le=1)
    """The least share of the pool that is scored exactly after a screen."""
    targets: Whole = Field(100, ge=1)
    """Pool images drawn per round for a function that needs targets."""
    stream: Real | None = Field(None, gt=0, lt=1)
    """See each image once, in a seeded order, and label about this share; null uses the pool."""

    def batch_at(self, labels: int) -> int:
        """The size of the batch that follows this many training labels."""
        if isinstance(self.batch, int):
            return self.batch
        return self.batch[max(start for start in self.batch if start <= labels)]


class Search(Section):
    """The hyperparameter search of the `thesis` recipe."""

    trials: Whole = Field(500, ge=0, le=100_000)
    """For the `thesis` recipe, per dataset, model and size; 0 uses sound defaults."""
    sizes: Annotated[list[Annotated[Whole, Field(ge=2)]], Listed, Field(min_length=1)] = [
        50, 100, 200, 400, 800, 1600, 3200, 6400,
    ]  # fmt: skip
    """Training-set sizes to search at. A round uses the nearest, by ratio."""
    random_trials: Whole = Field(20, ge=1)
    """Random trials before TPE takes over."""

    @field_validator("sizes")
    @classmethod
    def _in_order(cls, sizes: list[int]) -> list[int]:
        return sorted(set(sizes))


class Timing(Section):
    """The table of time per batch."""

    batches: Whole = Field(5000, ge=0)
    """Batches to time per entry; 0 skips the table."""


class Baseline(Section):
    """A model, a function, or one model with one function."""

    model: Name | None = None
    function: Name | None = None


class Report(Section):
    """How results are shown. Changing these never retrains."""

    baseline: Name | Baseline | None = None
    """A function, a model or `{model: mcdo, function: margin}` to compare with; null is `random`
    and `classical`."""
    compare: Annotated[list[Literal["functions", "models"]], Listed, Field(min_length=1)] = [
        "functions", "models",
    ]  # fmt: skip
    """What the verdict tests, unless the baseline is a pair. Fewer tests have more power."""
    metric: Literal["accuracy", "balanced_accuracy", "nll", "ece"] = "accuracy"
    """What is compared: `accuracy`, `balanced_accuracy`, `nll` (negative log-likelihood) or `ece`
    (expected calibration error)."""
    thresholds: Annotated[list[Annotated[Real, Field(gt=0, le=1)]], Listed] | None = None
    """Accuracies, as fractions, to count labels to; null suits the dataset."""
    figures: bool = True
    """Draw figures."""

    @field_validator("baseline", mode="before")
    @classmethod
    def _one_name_or_pair(cls, value: Any) -> Any:
        """One plain message, where the union would give one for each of its members."""
        if value is None or isinstance(value, Baseline):
            return value
        parts = value if isinstance(value, Mapping) else {"function": value}
        names = [name for name in parts.values() if name is not None]
        are_names = names and all(type(name) in (str, int) and name != "" for name in names)
        if not are_names or parts.keys() - Baseline.model_fields.keys():
            raise ValueError("should be one name, or {model: NAME, function: NAME}")
        return value


class Resources(Section):
    """What training jobs ask for. Changing these never retrains."""

    jobs_per_gpu: Whole = Field(1, ge=1, le=64)
    """Jobs that share one local GPU."""
    cells_per_job: Whole | None = Field(None, ge=1)
    """The most short cells in one process or cluster job; null goes by their size."""
    memory_mb: Whole | None = Field(None, ge=1)
    """Per job; null estimates it."""
    minutes: Whole = Field(240, ge=1)
    """A cluster job's time limit, at which it is resubmitted and continues."""
    account: Name | None = Field(None, pattern=r"^[\w.@+-]+$")
    """Slurm account; null is the default."""
    partition: Name | None = Field(None, pattern=r"^[\w.,+-]+$")
    """Slurm partition; null is the default."""


class Settings(Section):
    """A study. On images, an omitted key takes the thesis's value."""

    datasets: Annotated[list[DatasetEntry], Listed, Field(min_length=1)] = ["mnist", "cifar10"]
    """`mnist`, `cifar10`, `digits`, scenarios, or paths of image folders, label tables or `.npz`
    files."""
    models: Methods = ["classical", "mcdo", "vgdo", "bbb"]
    """Names, variants or `module:attribute`."""
    functions: Methods = ["random", "least_confident", "margin", "entropy", "bald"]
    """Names, variants or `module:attribute`."""
    runs: Whole = Field(5, ge=1, le=10_000)
    """Repeats, each with its own initial set and weights."""
    seed: Whole = Field(0, ge=0)
    """The source of all randomness."""
    recipe: Methods = [AUTO]
    """How a round trains: names, variants or `module:attribute`. `auto` is `frugal` on features or
    with `gp` alone, and otherwise `thesis`."""
    trunk: str | None = None
    """A name, `module:attribute`, or a pretrained model's Hugging Face name or folder; null suits
    the dataset and recipe."""
    trunk_precision: TrunkPrecision = "fast"
    """Of a pretrained trunk. `fast` is 8 bits on a CPU, if the trunk bears it, and 16 on a GPU.
    `float` is bfloat16 where the hardware has it, or else float32."""
    trunk_views: bool = True
    """A pretrained transformer also gives `gp` its earlier layers, and SigLIP reads names."""
    network: str | None = None
    """`module:attribute` of a function from the number of classes to an `nn.Module` that replaces
    trunk and head."""
    threads: Whole = Field(1, ge=1, le=1024)
    """Per job, whatever `--cores` is, so that CPU results reproduce."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`cuda`, `cpu`, or `auto` for CUDA if usable. With `cpu`, cluster jobs ask for no GPU."""
    cuda_graphs: bool = True
    """On a GPU, record a training step once and replay it."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`float32`, or `bfloat16` for training alone. `auto` is `float32`, but the trunks `mnist` and
    `simplenet` train and predict in bfloat16 on a CPU that has it, and every model screens."""
    keep: Annotated[list[Literal["predictions", "scores", "weights"]], Listed] = []
    """Also store each round's test `predictions`, pool `scores` or `weights`."""
    # Unlike a call, `model_construct` builds no validator.
    data: Data = Data.model_construct()
    loop: Loop = Loop.model_construct()
    search: Search = Search.model_construct()
    timing: Timing = Timing.model_construct()
    report: Report = Report.model_construct()
    resources: Resources = Resources.model_construct()
    thesis: Thesis = Thesis.model_construct()
    gal2017: Gal2017 = Gal2017.model_construct()
    kirsch2019: Kirsch2019 = Kirsch2019.model_construct()
    frugal: Frugal = Frugal.model_construct()

    def recipe_section(self, base: str) -> RecipeSection:
        return getattr(self, base, OwnRecipe())
