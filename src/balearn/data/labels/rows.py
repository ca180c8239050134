"""A table's rows, and what the names of its columns mean."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from balearn.data.images.files import IMAGE_SUFFIXES, UNREAD_SUFFIXES

MAX_COLUMNS = 1000
EXCERPT_ROWS = 1000

# Best first. Case, spaces, punctuation and a remark in brackets do not count.
PATH_COLUMNS = (
    *("path", "filepath", "imagepath", "imgpath", "relativepath", "filename", "imagefile"),
    *("imagefilename", "file", "fname", "image", "img", "imagename", "imgname", "photo"),
    *("picture", "imageurl", "url", "imageid", "name", "id"),
)
LABEL_COLUMNS = (
    *("label", "choice", "class", "classname", "labelname", "classlabel", "category", "target"),
    *("tag", "annotation", "classid", "labelid", "y"),
)
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset", "usage")
BOX_COLUMNS = ("xmin", "xmax", "x1", "xtl", "xcenter", "bbox", "bboxx", "boxes", "boundingbox")
# What balearn and Label Studio write beside the labels.
NEVER_LABELS = (
    *("guess", "prediction", "confidence", "epistemic", "aleatoric", "id", "annotationid"),
    *("annotator", "createdat", "updatedat", "leadtime", "agreement", "split", "note", "comment"),
)
_PICTURE_SUFFIXES = (*IMAGE_SUFFIXES, *UNREAD_SUFFIXES)


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def named(self, names: Sequence[str]) -> list[int]:
        """The columns of this header that have one of `names`, best first."""
        keys = [key_of(cell) for cell in self.cells]
        return [i for name in names for i, key in enumerate(keys) if key in (name, f"{name}s")]


class Sheet(NamedTuple):
    """One way to read a file: a worksheet, or the text split at one delimiter."""

    title: str
    rows: Callable[[], Iterator[Row]]  # those that are not empty
    is_list: bool = False  # split at a space, which is tried last
    unit: str = "row"
    excerpt: Callable[[], Iterator[Row]] | None = None  # rows from all over a long one


def key_of(cell: str) -> str:
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", cell[:100].casefold())


def is_image(cell: str) -> bool:
    return cell.lower().endswith(_PICTURE_SUFFIXES)
