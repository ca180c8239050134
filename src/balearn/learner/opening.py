"""Reading a user's images into a pool, and later ones into the same form."""

from dataclasses import replace
from typing import Any

import torch

from balearn.base.errors import InputError
from balearn.base.wording import some_of
from balearn.data.defaults import stored_size
from balearn.data.images.levels import Scale
from balearn.data.moments import channel_moments, feature_moments
from balearn.data.near_copies import thumbnails_of
from balearn.learner.features import FeatureCache, FrozenTrunk
from balearn.learner.options import Options
from balearn.learner.pool import ImagePool, Preparation
from balearn.learner.scales import later_scale
from balearn.learner.sources import open_source
from balearn.learner.sources.files import FileSource
from balearn.learner.sources.memory import ArraySource
from balearn.learner.sources.source import Loaded, Source
from balearn.learner.trunk_choice import choose_trunk
from balearn.models.inputs import Images
from balearn.settings.methods import trunk_misfit
from balearn.settings.resolver import TrunkChoice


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
    frozen = (
        FrozenTrunk.fetch(trunk.name, precision=options.settings.trunk_precision).on(device)
        if trunk.pretrained
        else None
    )
    brightest = survey.values[1] if survey.values else 255
    preparation = Preparation(
        shape=shape, scale=survey.scale, brightest=brightest, obey_tags=True, frozen=frozen
    )
    loaded = _load_surveyed(preparation, source, survey.scale, device)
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
        values = _load_surveyed(plain, source, preparation.scale, device).values
        return Images.of(values, torch.device("cpu"), *channel_moments(values))

    images = preparation.images(loaded.values, device)
    lazy_pixels = pixels if preparation.frozen else None
    thumbnails = loaded.thumbnails
    if thumbnails is None and not preparation.as_given:
        thumbnails = thumbnails_of(loaded.values)
    pool = ImagePool(images, photographs, preparation, lazy_pixels, loaded.keys, thumbnails)
    if isinstance(source, FileSource):
        return replace(
            pool, paths=source.paths, unreadable=source.unreadable, notices=source.notices
        )
    return pool


def open_images(name: str, given: Any, pool: ImagePool) -> Images:
    """Other images than the pool's, in its form."""
    preparation, device = pool.preparation, pool.images.device
    return preparation.images(
        load_later(preparation, open_source(name, given), device).values, device
    )


def load_later(
    preparation: Preparation, source: Source, device: torch.device, whole: bool = True
) -> Loaded:
    """Of a later source. Unless `whole`, a folder's unreadable files are left out."""
    if preparation.as_given:
        if source.item_shape != preparation.shape or (
            len(preparation.shape) > 1 and not source.is_float
        ):
            raise InputError(
                f"{source.name} should hold floating-point inputs of shape "
                f"{list(preparation.shape)}, as the learner's own did, not {_described(source)}"
            )
        if preparation.columns and source.columns not in ((), preparation.columns):
            raise InputError(
                f"{source.name} should have the learner's own columns, in their order: "
                + some_of(preparation.columns, separator=", ")
            )
        return Loaded(source.as_given(), [])
    if _is_one_image(source, preparation.shape):
        raise InputError(
            f"{source.name} should hold images, not {_described(source)}. For one image, "
            "pass [image]"
        )
    source.read_as(preparation.obey_tags)
    if whole and isinstance(source, FileSource):
        source.listed = True
    scale = later_scale(source, preparation.scale, preparation.brightest)
    return _load_surveyed(preparation, source, scale, device)


def _load_surveyed(
    preparation: Preparation, source: Source, scale: Scale | None, device: torch.device
) -> Loaded:
    features = (
        FeatureCache(preparation.frozen, preparation.shape, device) if preparation.frozen else None
    )
    channels, height, width = preparation.shape
    return source.load((channels, height, width), scale, features)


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
