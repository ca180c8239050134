"""Writing a batch or predictions, and never over someone's labels."""

import base64
import csv
import hashlib
import io
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader
from PIL import Image

from balearn.base.cache import cache_folder
from balearn.base.errors import InputError
from balearn.base.storage import atomic_path
from balearn.base.wording import printable
from balearn.data.images.decoding import decode
from balearn.data.images.levels import Scale
from balearn.data.images.looks import look_at
from balearn.data.images.opening import read_file
from balearn.data.labels.columns import read_records
from balearn.data.labels.sheets import read_sheets
from balearn.data.labels.spreadsheet import guard

_OUR_PAGE = b'<meta name="generator" content="balearn suggest">'
_THUMBNAIL = 320


def check_table(out: Path, label_files: Sequence[Path]) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out should name a .csv file, not {out}")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {out}: {folder} is not a folder that you may write in")
    if not out.exists():
        return
    if any(file.exists() and out.samefile(file) for file in label_files):
        raise InputError(f"{out} is one of the labels files: choose another --out")
    if _is_as_written(out) or not out.stat().st_size:
        return
    try:
        labelled = any(record.label for record in read_records(out, []))
        header, *rows = read_sheets(out, [])[0].rows()
    except ValueError:  # not a table, or one with no row
        raise InputError(f"{out} is not a batch of ours: choose another --out") from None
    if labelled:
        raise InputError(
            f"{out} holds labels, so it is not overwritten: pass it with --labels, and choose "
            "another --out"
        )
    if header.cells[:2] != ["path", "label"] or any(any(row.cells[1:]) for row in rows):
        raise InputError(
            f"{out} may hold someone's work outside its label column, so it is not overwritten: "
            "delete it, or choose another --out"
        )


def check_page(page: Path) -> None:
    if page.exists() and (page.is_dir() or _OUR_PAGE not in _head(page)):
        raise InputError(f"{page} is not a page of ours, so it is not overwritten: change --out")


def _head(page: Path) -> bytes:
    with page.open("rb") as file:
        return file.read(1000)


def _receipt(content: bytes) -> Path:
    return cache_folder() / "written" / hashlib.sha256(content).hexdigest()[:32]


def _is_as_written(out: Path) -> bool:
    """By the cache's receipt, or by the copy of it that a batch's page carries along."""
    receipt, page = _receipt(out.read_bytes()), out.with_suffix(".html")
    return receipt.exists() or (page.is_file() and receipt.name.encode() in _head(page))


def write_table(out: Path, table: pd.DataFrame, label_files: Sequence[Path]) -> str:
    """Returns the receipt's name."""
    text = io.StringIO()
    rows = [[_cell(value) for value in row] for row in table.itertuples(index=False)]
    csv.writer(text).writerows([list(table), *rows])
    # Without the mark, Excel would take accents for its own code page.
    content = text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")
    check_table(out, label_files)  # again: it may have been filled in meanwhile
    with atomic_path(out) as scratch:
        scratch.write_bytes(content)
    with suppress(OSError):
        _receipt(content).parent.mkdir(parents=True, exist_ok=True)
        _receipt(content).touch()
    return _receipt(content).name


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.4f}"
    return guard(printable(str(value)))


def write_page(
    out: Path,
    folder: Path,
    scale: Scale | None,
    table: pd.DataFrame,
    notes: Sequence[str],
    receipt: str,
) -> None:
    """Beside the table `out`."""
    environment = Environment(loader=PackageLoader("balearn.labelling", "."), autoescape=True)
    cards = [
        row | {"source": _thumbnail(folder / row["path"], scale)}
        for row in table.to_dict("records")
    ]
    template = environment.get_template("batch.html")
    html = template.render(cards=cards, notes=notes, out=out.name, receipt=receipt)
    with atomic_path(out.with_suffix(".html")) as scratch:
        scratch.write_bytes(printable(html).encode())


def _thumbnail(path: Path, scale: Scale | None) -> str:
    """Inside the page, since browsers cannot show every format and the page may be sent on."""
    height, width = look_at(path, read_file(path)[0])[:2]
    zoom = min(1, _THUMBNAIL / max(height, width))
    pixels = decode(path, (3, max(1, round(height * zoom)), max(1, round(width * zoom))), scale)
    Image.fromarray(pixels).save(content := io.BytesIO(), "WEBP", quality=90)
    return f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}"
