"""A first look at image files: each one's hash and size, their scale, and which cannot be read."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from balearn.base.wording import counted, some_of
from balearn.data.images.facts import FileFacts
from balearn.data.images.levels import Levels, Scale, common_scale
from balearn.data.images.opening import UnreadableImageError
from balearn.data.images.picture import Remark

LISTED_FILES = 100
_SENTENCES = {
    Remark.CHANNELS: "The channels of {} were read as red, green and blue, in their order",
    Remark.MORE_CHANNELS: "Only the first three channels were read of {} with more",
    Remark.NO_ALPHA: "The fourth channel of {} is not marked as transparency, and was dropped",
    Remark.FRAMES: "Only the first frame was read of {} with several frames or pages",
    Remark.ON_BLACK: "Laid {} on black, being white on a transparent ground",
    Remark.BLANK: "{} came out blank, in one flat colour",
    Remark.REVERSED: "Black and white change places in {} whose zero is marked as white",
    Remark.SIGNED: "The signed values of {} are scaled as those of more than 8 bits are",
    Remark.NO_DATA: "The value that means no data came out black in {}",
    Remark.PROFILE: "Converted {} to sRGB from another colour profile",
    Remark.BAD_PROFILE: "Took {} for sRGB, since the colour profile is damaged or does not fit",
}
# An earlier release gave such files other pixels.
_NEW_READINGS = {
    *(Remark.CHANNELS, Remark.NO_ALPHA, Remark.ON_BLACK),
    *(Remark.REVERSED, Remark.SIGNED, Remark.NO_DATA, Remark.PROFILE),
}


class Scan(NamedTuple):
    contents: dict[str, str]  # a hash, by path; equal for copies
    sizes: Counter[tuple[int, int]]  # how many images have each height and width
    grey: bool
    unreadable: dict[str, str]  # the reason, by path
    scale: Scale | None  # of the images that have more than 8 bits
    notices: list[str]  # about how the pixels are read
    reading: list[Any]  # what the pixels depend on besides the files, where a release gave others


def scan(folder: Path, paths: Iterable[str], obey_tags: bool = True) -> Scan:
    contents, sizes, unreadable = {}, Counter[tuple[int, int]](), {}
    remarked, deep, released = defaultdict[str, list[str]](list), {}, set()
    with FileFacts(folder, obey_tags) as facts:
        for path in paths:
            try:
                contents[path], look = facts.look(path)
            except UnreadableImageError as error:
                unreadable[path] = error.reason
                continue
            sizes[look.height, look.width] += 1
            for remark in look.remarks:
                remarked[remark].append(path)
            if look.levels:
                deep[path] = Levels(*look.levels)
                released.add(tuple(look.released_scale))
        grey = all(_is_grey(facts, path) for path in contents)
    reading: list[Any] = sorted(_NEW_READINGS & remarked.keys())
    scale, notices = None, []
    if deep:
        scale = common_scale(deep.values())
        notices.append(_about_scale(list(deep.values()), scale))
        blank = {path for path, levels in deep.items() if levels.is_blank(scale)}
        remarked[Remark.BLANK] += sorted(blank.difference(remarked[Remark.ON_BLACK]))
        if released != {scale}:
            reading.append([float(end) for end in scale])
    return Scan(contents, sizes, grey, unreadable, scale, [*notices, *_about(remarked)], reading)


def skipped_notice(files: list[str]) -> str:
    return f"Skipped {counted(len(files), 'unreadable image')}: {some_of(files, LISTED_FILES)}."


def _about_scale(images: list[Levels], scale: Scale) -> str:
    low, high = min(each.low for each in images), max(each.high for each in images)
    clipped = " The few stray pixels beyond that are clipped." * (low < scale[0] or high > scale[1])
    return (
        f"Values from {low:g} to {high:g}, in {counted(len(images), 'image')} of more than 8 bits, "
        f"are on one scale: {scale[0]:g} is black and {scale[1]:g} is white.{clipped}"
    )


def _about(remarked: dict[str, list[str]]) -> Iterator[str]:
    for remark, sentence in _SENTENCES.items():
        if paths := remarked.get(remark):
            yield f"{sentence.format(counted(len(paths), 'image'))}: {some_of(paths, 5)}."


def _is_grey(facts: FileFacts, path: str) -> bool:
    try:
        return facts.is_grey(path)
    except UnreadableImageError:  # decoding will leave it out
        return True
