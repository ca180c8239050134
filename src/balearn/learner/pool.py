"""A learner's images on its device, and how other images are brought to the same form."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from balearn.base.errors import InputError
from balearn.base.wording import some_of
from balearn.data.defaults import stored_size
from balearn.data.images.levels import Scale
from balearn.data.moments import Moments, channel_moments, feature_moments
from balearn.learner.features import FeatureCache, FrozenTrunk
from balearn.learner.options import Options
from balearn.learner.scales import later_scale
from balearn.learner.sources import open_source
from balearn.learner.sources.files import FileSource
from balearn.learner.sources.memory import ArraySource
from balearn.learner.sources.source import Loaded, Source
from balearn.learner.trunk_choice import choose_trunk
from balearn.models.inputs import Images
from balearn.settings.methods import trunk_misfit
from balearn.settings.records import Record
from balearn.settings.resolver import TrunkChoice


class Preparation(Record):
    """How an image becomes an input. The learner's own images decide it, for all later ones."""

    shape: tuple[int, ...]  # channels, height and width; or a number of features
    as_given: bool = False  # features, or floats for a user's network: not resized or rounded
    scale: Scale | None = None  # black and white, if the images were not 8-bit
    brightest: float = 255  # of their values, if they were
    columns: tuple[str, ...] = ()  # the features' names, if they came as a data frame
    frozen: FrozenTrunk | None = None  # its features stand in for the images
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def standardised(self, moments: Moments) -> "Preparation":
        return self.model_copy(update={"mean": tuple(moments[0]), "std": tuple(moments[1])})

    def images(self, values: np.ndarray, device: torch.device) -> Images:
        return Images.of(values, device, self.mean, self.std)

    def load(self, source: Source, device: torch.device, whole: bool = True) -> Loaded:
        """Of a later source. Unless `whole`, a folder's unreadable files are left out."""
        if self.as_given:
            if source.item_shape != self.shape or (len(self.shape) > 1 and not source.is_float):
                raise InputError(
                    f"{source.name} should hold floating-point inputs of shape {list(self.shape)}, "
                    f"as the learner's own did, not {_described(source)}"
                )
            if self.columns and source.columns not in ((), self.columns):
                raise InputError(
                    f"{source.name} should have the learner's own columns, in their order: "
                    + some_of(self.columns, separator=", ")
                )
            return Loaded(source.as_given(), [])
        if _is_one_image(source, self.shape):
            raise InputError(
                f"{source.name} should hold images, not {_described(source)}. For one image, "
                "pass [image]"
            )
        if whole and isinstance(source, FileSource):
            source.listed = True
        scale = later_scale(source, self.scale, self.brightest)
        return self.load_surveyed(source, scale, device)

    def load_surveyed(self, source: Source, scale: Scale | None, device: torch.device) -> Loaded:
        features = FeatureCache(self.frozen, self.shape, device) if self.frozen else None
        channels, height, width = self.shape
        return source.load((channels, height, width), scale, features)


@dataclass(frozen=True)
class ImagePool:
    images: Images  # as a network sees them
    photographs: bool  # may be mirrored
    preparation: Preparation
    pixels: Callable[[], Images] | None = None  # if `images` are a trunk's features
    keys: list[str] = field(default_factory=list)  # a hash of each picture
    paths: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # the reason, by path
    notices: list[str] = field(default_factory=list)  # about how files were read
    saved_as: str = ""  # the fingerprint, in a learner that was loaded without its images

    def __len__(self) -> int:
        return len(self.images.values)

    def fingerprint(self) -> str:
        """Of the pictures, since their features differ a little between machines."""
        if self.saved_as:
            return self.saved_as
        content = "".join(self.keys).encode() or self.images.values.cpu().numpy().data
        return hashlib.sha256(content).hexdigest()[:32]

    def prepare(self, name: str, given: Any) -> Images:
        device = self.images.device
        loaded = self.preparation.load(open_source(name, given), device)
        return self.preparation.images(loaded.values, device)


def open_pool(
    source: Source, options: Options, device: torch.device
) -> tuple[ImagePool, TrunkChoice, str]:
    """With the trunk that suits the images, and why it does."""
    own_network, size = options.settings.network is not None, options.settings.data.image_size
    if source.is_features or (own_network and source.is_float):
        if size is not None:
            raise InputError(f"data.image_size is for pictures, and {source.name} is used as it is")
        trunk, why = choose_trunk(options, None)
        values = source.as_given()
        preparation = Preparation(shape=source.item_shape, as_given=True, columns=source.columns)
        if source.is_features:
            preparation = preparation.standardised(feature_moments(values))
        photographs = source.item_shape[0] == 3
        return ImagePool(preparation.images(values, device), photographs, preparation), trunk, why

    survey = source.survey()
    trunk, why = choose_trunk(options, survey)
    shape: tuple[int, ...] = (
        1 if survey.grey else 3,
        *stored_size(survey.sizes, size, trunk.max_side),
    )
    if own_network and source.item_shape and size is None and len(survey.sizes) == 1:
        shape = (min(source.item_shape[0], 3), *source.item_shape[1:])  # it was built for these
    if problem := trunk_misfit(trunk.name, shape, source.name):
        raise InputError(problem)
    frozen = FrozenTrunk.fetch(trunk.name) if trunk.pretrained else None
    brightest = survey.values[1] if survey.values else 255
    preparation = Preparation(shape=shape, scale=survey.scale, brightest=brightest, frozen=frozen)
    loaded = preparation.load_surveyed(source, survey.scale, device)
    if not frozen:
        preparation = preparation.standardised(channel_moments(loaded.values))
    return pool_of(source, loaded, preparation, not survey.grey, device), trunk, why


def pool_of(
    source: Source,
    loaded: Loaded,
    preparation: Preparation,
    photographs: bool,
    device: torch.device,
) -> ImagePool:
    def pixels() -> Images:
        plain = preparation.model_copy(update={"frozen": None})
        values = plain.load_surveyed(source, preparation.scale, device).values
        return Images.of(values, torch.device("cpu"), *channel_moments(values))

    images = preparation.images(loaded.values, device)
    lazy_pixels = pixels if preparation.frozen else None
    pool = ImagePool(images, photographs, preparation, lazy_pixels, loaded.keys)
    if isinstance(source, FileSource):
        return replace(
            pool, paths=source.paths, unreadable=source.unreadable, notices=source.notices
        )
    return pool


def _is_one_image(source: Source, shape: tuple[int, ...]) -> bool:
    """Its rows would pass for features, or for narrow grey images; its channels for grey images."""
    if source.is_features or not isinstance(source, ArraySource):
        return source.is_features
    channels, _, width = source.item_shape
    is_narrow = width in (1, 3, 4) and width < min(shape[1:])
    return channels == 1 and (is_narrow or shape[0] == len(source.items) == 3)


def _described(source: Source) -> str:
    if not source.item_shape:
        return "files"
    return f"{'floats' if source.is_float else 'whole numbers'} of shape {list(source.item_shape)}"
