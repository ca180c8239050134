"""A first look at image files: each one's hash and size, and which cannot be read."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from balearn.data.images.decoding import UnreadableImageError
from balearn.data.images.files import FileFacts


class Scan(NamedTuple):
    contents: dict[str, str]  # a hash, by path; equal for copies
    sizes: Counter[tuple[int, int]]  # how many images have each height and width
    grey: bool
    unreadable: dict[str, str]  # the reason, by path


def scan(folder: Path, paths: Iterable[str]) -> Scan:
    contents, sizes, unreadable = {}, Counter[tuple[int, int]](), {}
    with FileFacts(folder) as facts:
        for path in paths:
            try:
                content, size = facts.content_hash(path), facts.size(path)
            except UnreadableImageError as error:
                unreadable[path] = error.reason
            else:
                contents[path] = content
                sizes[size] += 1
        return Scan(contents, sizes, all(_is_grey(facts, path) for path in contents), unreadable)


def _is_grey(facts: FileFacts, path: str) -> bool:
    try:
        return facts.is_grey(path)
    except UnreadableImageError:  # decoding will leave it out
        return True
