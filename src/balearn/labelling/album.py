"""A folder of a user's images, as the inputs of a network."""

import hashlib
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import track

from balearn.base.errors import InputError
from balearn.base.wording import some_of
from balearn.data.defaults import stored_size
from balearn.data.images.decoding import UnreadableImageError, decode
from balearn.data.images.files import FileFacts
from balearn.learner.cache import ArrayCache
from balearn.learner.options import Options
from balearn.models.inputs import Images
from balearn.models.trunks.pretrained import Encoder, fetch, revision
from balearn.settings.methods import PRETRAINED_SIDE, SCRATCH_SIDE, find_model, trunk_misfit
from balearn.settings.resolver import TrunkChoice

PRETRAINED = "facebook/dinov2-small"
_PHOTOGRAPH_SIDE = 32  # smaller pictures, and grey ones of this size, are nothing like its training
_SHARD = 128

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Album:
    images: Images  # a row for each distinct picture
    rows: dict[str, int]  # by file; copies share a row
    unreadable: dict[str, str]  # the reason, by file
    trunk: TrunkChoice
    why_trunk: str
    photographs: bool

    def first_names(self) -> list[str]:
        """A file for each row."""
        names = {row: name for name, row in reversed(self.rows.items())}
        return [names[row] for row in range(len(names))]


def open_album(folder: Path, names: Sequence[str], options: Options, device: torch.device) -> Album:
    hashes, sizes, unreadable, grey = {}, Counter[tuple[int, int]](), {}, True
    with FileFacts(folder) as facts:
        for name in names:
            try:
                size, content = facts.size(name), facts.content_hash(name)
                grey = grey and facts.is_grey(name)
            except UnreadableImageError as error:
                unreadable[name] = error.reason
            else:
                hashes[name] = content
                sizes[size] += 1
    _need_some(hashes, folder, unreadable)
    trunk, why = _choose_trunk(options, max(stored_size(sizes, None, PRETRAINED_SIDE)), grey)
    limit = PRETRAINED_SIDE if trunk.pretrained else SCRATCH_SIDE
    height, width = stored_size(sizes, options.settings.data.image_size, limit)
    shape = (1 if grey else 3, height, width)
    if problem := trunk_misfit(trunk.name, shape, folder.name):
        raise InputError(problem)

    encoder = cache(lambda: Encoder(trunk.name, device))  # seconds to load, and often not needed
    convert = (
        (lambda pixels: encoder()(torch.from_numpy(pixels)).numpy()) if trunk.pretrained else None
    )
    kind = [shape, trunk.identity if trunk.pretrained else None]
    if trunk.pretrained and (revised := revision(trunk.name)):
        kind.append(revised)
    store = ArrayCache(kind)
    files = {content: name for name, content in reversed(hashes.items())}
    values, pictures, failed = _load(folder, files, shape, store, convert)
    unreadable |= {name: failed[content] for name, content in hashes.items() if content in failed}
    _need_some(pictures, folder, unreadable)

    # Rows go in the order of the pictures' hashes, so file names and formats change no result.
    position = {content: number for number, content in enumerate(files)}
    sources = {picture: position[content] for content, picture in pictures.items()}
    row_of = {picture: row for row, picture in enumerate(sorted(sources))}
    values = values[[sources[picture] for picture in row_of]]
    images = Images.of(values, device, *(() if trunk.pretrained else _moments(values)))
    rows = {
        name: row_of[pictures[content]] for name, content in hashes.items() if content in pictures
    }
    return Album(images, rows, unreadable, trunk, why, not grey)


def _need_some(
    found: dict[str, str] | dict[str, bytes], folder: Path, unreadable: dict[str, str]
) -> None:
    if not found:
        reasons = some_of([f"{name}: {reason}" for name, reason in unreadable.items()])
        raise InputError(f"{folder} holds no readable image{': ' * bool(reasons)}{reasons}")


def _choose_trunk(options: Options, side: int, grey: bool) -> tuple[TrunkChoice, str]:
    choose, model = options.resolver.trunk, options.model
    throughout = find_model(model.method.base).throughout
    if options.trunk:
        trunk = choose(options.trunk)
        if trunk.pretrained and throughout:
            raise InputError(f"{model.name} trains its trunk, and {trunk.name} is frozen")
        if trunk.pretrained:
            fetch(trunk.name)
        return trunk, "as you asked"
    if throughout:
        return choose("small"), f"since {model.name} trains its trunk"
    if side < _PHOTOGRAPH_SIDE + grey:
        return choose("small"), "since pretraining on photographs does not suit such small images"
    try:
        fetch(PRETRAINED)
    except InputError as error:
        return choose("small"), f"since no pretrained one is to be had: {error}"
    return choose(PRETRAINED), "which suits photographs"


def _load(
    folder: Path,
    files: dict[str, str],
    shape: Shape,
    store: ArrayCache,
    convert: Callable[[np.ndarray], np.ndarray] | None,
) -> tuple[np.ndarray, dict[str, bytes], dict[str, str]]:
    """A row for each of `files`; and by content hash, a hash of the pixels or why there is none."""
    contents, pictures, failed = list(files), dict[str, bytes](), {}
    position = {content: number for number, content in enumerate(contents)}
    values = np.empty(0)

    def place(positions: list[int], arrays: dict[str, np.ndarray]) -> None:
        nonlocal values
        if not len(values):
            values = np.empty((len(contents), *arrays["values"].shape[1:]), arrays["values"].dtype)
        values[positions] = arrays["values"]
        pictures.update(
            zip((contents[p] for p in positions), map(bytes, arrays["pictures"]), strict=True)
        )

    for positions, arrays in store.shards(position):
        place(positions, arrays)
    missing = [content for content in contents if content not in pictures]
    starts = range(0, len(missing), _SHARD)
    quiet, console = len(starts) < 2 or not sys.stderr.isatty(), Console(stderr=True)
    for start in track(starts, "Reading images", console=console, transient=True, disable=quiet):
        decoded = {}
        for content in missing[start : start + _SHARD]:
            try:
                decoded[content] = decode(folder / files[content], shape)
            except UnreadableImageError as error:
                failed[content] = error.reason
        if decoded:
            pixels = np.stack(list(decoded.values()))
            digests = [list(hashlib.sha256(image.data).digest()[:16]) for image in pixels]
            arrays = {
                "values": convert(pixels) if convert else pixels,
                "pictures": np.array(digests, np.uint8),
            }
            store.add(list(decoded), arrays)
            place([position[content] for content in decoded], arrays)
    return values, pictures, failed


def _moments(pixels: np.ndarray) -> tuple[list[float], list[float]]:
    sample = pixels[:2000].reshape(-1, pixels.shape[-1])
    return sample.mean(axis=0).tolist(), sample.std(axis=0).clip(min=1).tolist()
