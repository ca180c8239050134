"""Image files, decoded one at a time and cached by their content."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from balearn.base.errors import InputError
from balearn.base.wording import some_of
from balearn.data.images.decoding import REVISION, Shape, decode
from balearn.data.images.files import list_folder
from balearn.data.images.levels import Scale
from balearn.data.images.opening import UnreadableImageError
from balearn.data.near_copies import thumbnails_of
from balearn.data.scan import scan
from balearn.learner.cache import SHARD, ArrayCache
from balearn.learner.features import FeatureCache, picture_keys
from balearn.learner.sources.source import Loaded, Source, Survey, shards


class Part(NamedTuple):
    """Some of the files, by their content."""

    rows: dict[str, np.ndarray]  # pixels or features
    keys: dict[str, str]  # a hash of each picture
    failed: dict[str, str]  # the reason
    thumbnails: dict[str, np.ndarray]  # if the rows are features

    @classmethod
    def empty(cls) -> "Part":
        return cls({}, {}, {}, {})

    def add(self, other: "Part") -> None:
        for kept, more in zip(self, other, strict=True):
            kept.update(more)  # type: ignore[attr-defined]

    def loaded(self, contents: Sequence[str]) -> Loaded:
        rows, keys = np.stack([self.rows[c] for c in contents]), [self.keys[c] for c in contents]
        small = np.stack([self.thumbnails[c] for c in contents]) if self.thumbnails else None
        return Loaded(rows, keys, small)


class FileSource(Source):
    """Files that cannot be read leave `paths` for `unreadable`, as they are found."""

    largest_shard = SHARD

    def __init__(self, name: str, folder: Path, paths: Sequence[str], listed: bool = False) -> None:
        self.name, self.folder, self.paths = name, folder, list(paths)
        self.listed = listed  # by the caller, who then counts on their positions
        self.unreadable: dict[str, str] = {}  # the reason, by path
        self.notices: list[str] = []  # what was left out unopened, and how pixels are read
        self._contents: dict[str, str] = {}
        self._remarks: list[str] = []  # the survey's notices
        self._survey: Survey | None = None

    @classmethod
    def of_folder(cls, name: str, folder: Path) -> "FileSource":
        if not folder.is_dir():
            problem = "is not a folder" if folder.exists() else "does not exist"
            raise InputError(f"{name}: {folder} {problem}; give a folder, or a list of files")
        listing = list_folder(folder)
        source = cls(name, folder, listing.images)
        source.notices += listing.notices()
        return source

    @classmethod
    def of_files(cls, name: str, files: Sequence[Any]) -> "FileSource":
        if not all(isinstance(file, str | os.PathLike) for file in files):
            raise InputError(f"{name} mixes paths with other things")
        paths = [Path(file).expanduser().absolute() for file in files]
        folder = Path(os.path.commonpath([path.parent for path in paths]))
        return cls(name, folder, [str(path.relative_to(folder)) for path in paths], listed=True)

    def read_as(self, obey_tags: bool) -> None:
        if obey_tags != self.obey_tags and self._survey:
            self.notices = [notice for notice in self.notices if notice not in self._remarks]
            self._survey = None
        super().read_as(obey_tags)

    def survey(self) -> Survey:
        if self._survey is None:
            found = scan(self.folder, self.paths, self.obey_tags)
            self._contents, self._remarks = found.contents, found.notices
            self._leave_out(found.unreadable)
            self.notices += found.notices
            self._survey = Survey(found.sizes, found.grey, found.scale)
        return self._survey

    def contents(self) -> dict[str, str]:
        """A hash of each readable file, by path."""
        self.survey()
        return {path: self._contents[path] for path in self.paths}

    def load(self, shape: Shape, scale: Scale | None, features: FeatureCache | None) -> Loaded:
        files = {self._contents[path]: path for path in reversed(self.paths)}
        whole = Part.empty()
        for part in self.parts(files, shape, scale, features):
            whole.add(part)
        failed = whole.failed
        self._leave_out({p: failed[c] for p in self.paths if (c := self._contents[p]) in failed})
        return whole.loaded([self._contents[path] for path in self.paths])

    def parts(
        self,
        files: dict[str, str],
        shape: Shape,
        scale: Scale | None,
        features: FeatureCache | None,
    ) -> Iterator[Part]:
        """What is cached, then the rest in order. `files` holds a path for each content."""
        # With a trunk, the pixels are too large to keep. Their hash leads to the features.
        ends, kept = scale and [float(end) for end in scale], "thumbnails" if features else "rows"
        store = ArrayCache(["files", REVISION, self.obey_tags, shape, ends, kept])
        yield (cached := self._cached(list(files), store, features))
        for shard in shards(
            [content for content in files if content not in cached.rows],
            bool(features),
            self.largest_shard,
        ):
            decoded, part = {}, Part.empty()
            for content in shard:
                try:
                    decoded[content] = self._decode(files[content], shape, scale, content)
                except UnreadableImageError as error:
                    part.failed[content] = error.reason
            if decoded:
                found = picture_keys(pixels := np.stack(list(decoded.values())))
                values = features.of(pixels) if features else pixels
                part.rows.update(zip(decoded, values, strict=True))
                part.keys.update(zip(decoded, found, strict=True))
                digests = np.array([list(bytes.fromhex(key)) for key in found], np.uint8)
                if features:
                    part.thumbnails.update(
                        zip(decoded, pixels := thumbnails_of(pixels), strict=True)
                    )
                store.add(list(decoded), {"keys": digests, kept: pixels})
            yield part

    def _decode(self, path: str, shape: Shape, scale: Scale | None, content: str) -> np.ndarray:
        return decode(self.folder / path, shape, scale, content, self.obey_tags)

    def _cached(
        self, contents: list[str], store: ArrayCache, features: FeatureCache | None
    ) -> Part:
        """What needs no decoding."""
        rows, keys, _, thumbnails = part = Part.empty()
        for positions, arrays in store.find(contents):
            kept = [contents[position] for position in positions]
            keys.update(zip(kept, (bytes(key).hex() for key in arrays["keys"]), strict=True))
            rows.update(zip(kept, arrays.get("rows", ()), strict=False))
            thumbnails.update(zip(kept, arrays.get("thumbnails", ()), strict=False))
        if features:
            kept = list(keys)
            rows |= {kept[p]: row for p, row in features.known(list(keys.values())).items()}
        return part

    def _leave_out(self, unreadable: dict[str, str]) -> None:
        self.unreadable |= unreadable
        self.paths = [path for path in self.paths if path not in unreadable]
        reasons = some_of([f"{path}: {reason}" for path, reason in self.unreadable.items()])
        if not self.paths:
            problem = f"{self.folder} holds no readable image{': ' * bool(reasons)}{reasons}"
            raise InputError(". ".join([problem, *self.notices]))
        if self.listed and reasons:
            raise InputError(f"{self.name} has files that cannot be read: {reasons}")


def image_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The images under `folder`, in the order in which a learner predicts them."""
    source = FileSource.of_folder("folder", Path(folder).expanduser())
    return [source.folder / path for path in source.paths]
