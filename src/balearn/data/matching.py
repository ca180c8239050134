"""Deciding which image a path in a table means."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qs, unquote

from balearn.data.files import composed
from balearn.data.wording import printable

_URL = re.compile(r"[a-z][a-z0-9+.-]+://[^/]*", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|~/|[a-z]:/", re.IGNORECASE)
# Label Studio prefixes an uploaded file's name, and drops its folder.
_UPLOAD = re.compile(r"(?:^|/)upload/\d+/(?:[0-9a-f]{8}-)?([^/?]+)$")


class Matcher:
    """Matches against `images`, which are relative to the folder `root` if that is given."""

    def __init__(self, images: Sequence[str], root: Path | None = None) -> None:
        self._images = images
        self._exact = set(images)
        self._roots = [] if root is None else _spellings(root)

    def find(self, text: str, table: Path) -> list[str]:
        """The images that `text` may mean, where `table` is the file it stands in."""
        if text in self._exact:
            return [text]
        if found := self._whole.get(composed(text)):
            return found
        if upload := _UPLOAD.search(text):
            return self._uploads.get(_as_uploaded(unquote(upload[1]))) or self._by_path(text, table)
        return self._by_path(text, table)

    def _by_path(self, text: str, table: Path) -> list[str]:
        path = composed(posixpath.normpath(_without_url(text).replace("\\", "/")))
        readings = self._readings(path, table)
        for reading in readings:
            if found := self._whole.get(reading):
                return found
        for reading in readings:
            if found := self._folded.get(reading.casefold()):
                return found
        # The table gives less than the whole path: no folder, or no extension.
        found = self._endings.get(path.casefold(), [])
        return [name for name in found if composed(name).endswith(path)] or found

    def _readings(self, path: str, table: Path) -> list[str]:
        """What `path` may be relative to the images' folder, likeliest first."""
        absolute = _ABSOLUTE.match(path)
        full = posixpath.normpath(posixpath.join(composed(str(table.absolute().parent)), path))
        inside = [full.removeprefix(root) for root in self._roots if full.startswith(root)]
        if absolute and inside and path.startswith("/"):
            return inside
        # Leading folders are dropped only if they lead to the images, here or on another machine:
        # a missing dogs/1.jpg must not be taken for 1.jpg.
        names = {posixpath.basename(root[:-1]).casefold() for root in self._roots}
        parts = path.split("/")
        tails = [
            "/".join(parts[start:])
            for start in range(1, len(parts))
            if absolute or parts[start - 1].casefold() in names
        ]
        return [path, *inside, *tails]

    def _index(self, keys: Callable[[str], Iterable[str]]) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self._images:
            for key in keys(composed(printable(name))):
                index[key].append(name)
        return dict(index)

    @cached_property
    def _whole(self) -> dict[str, list[str]]:
        return self._index(lambda name: [name.strip()])

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        return self._index(lambda name: [name.strip().casefold()])

    @cached_property
    def _endings(self) -> dict[str, list[str]]:
        def endings(name: str) -> Iterable[str]:
            parts = name.casefold().split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                yield from {ending, ending.rpartition(".")[0]}

        return self._index(endings)

    @cached_property
    def _uploads(self) -> dict[str, list[str]]:
        return self._index(lambda name: [_as_uploaded(posixpath.basename(name))])


def _spellings(folder: Path) -> list[str]:
    forms = (os.path.normpath(folder.absolute()), str(folder.resolve()))
    return [composed(form).rstrip("/") + "/" for form in dict.fromkeys(forms)]


def _without_url(text: str) -> str:
    if "/local-files" in text and (query := parse_qs(text.partition("?")[2].replace("+", "%2B"))):
        return "/" + query.get("d", [""])[0].lstrip("/")
    if host := _URL.match(text):
        return unquote(text[host.end() :].partition("?")[0])
    return text


def _as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", composed(name).strip().replace(" ", "_"))
