"""Paths of images as a tree of folders."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class Folder:
    name: str = ""
    path: str = ""  # ends with a slash, but for the top
    files: list[str] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def of(cls, paths: Iterable[str]) -> "Folder":
        top, grouped = cls(), defaultdict(list)
        for path in paths:
            grouped[path.rpartition("/")[0]].append(path)
        for path, files in grouped.items():
            folder = top
            for name in filter(None, path.split("/")):
                folder = folder.folders.setdefault(name, cls(name, f"{folder.path}{name}/"))
            folder.files = files
        return top

    @property
    def children(self) -> list["Folder"]:
        return list(self.folders.values())

    def walk(self) -> Iterator["Folder"]:
        waiting = [self]
        while waiting:
            yield (folder := waiting.pop())
            waiting += reversed(folder.children)

    def unwrapped(self) -> "Folder":
        """Past folders that hold one folder of folders, as unpacked archives do."""
        folder = self
        while len(folder.folders) == 1 and folder.children[0].folders:
            folder = folder.children[0]
        return folder

    @property
    def classes(self) -> set[str]:
        """The names of the folders in it, if there are several."""
        names = set(self.unwrapped().folders)
        return names if len(names) > 1 else set()
