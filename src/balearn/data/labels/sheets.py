"""Reading the cells of a CSV or .xlsx file as text, however a spreadsheet saved it."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from balearn.base.errors import InputError
from balearn.data.images.files import IMAGE_SUFFIXES
from balearn.data.labels.exports import from_json, from_xml
from balearn.data.labels.rows import EXCERPT_ROWS, Row, Sheet
from balearn.data.labels.workbooks import unpacked_size, worksheets

MAX_TABLE_BYTES = 2**29  # for .xlsx, once unpacked
MAX_LINE = 2**21  # characters
_LONG = 2**20  # bytes, beyond which a sample is looked at first
TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".txt", ".lst", ".list", ".xlsx", ".xlsm", ".xls", ".ods"),
    *(".json", ".jsonl", ".xml"),
)
OVERRULE = "name its encoding with --encoding or data.encoding, or save it as CSV UTF-8"
_LINE_END = re.compile(rb"[\r\n]+")
_BETWEEN_CELLS = re.compile(rb"(?<!\0)[,;./\t\r\n](?!\0)")  # which leaves UTF-16 whole
_AFTER_AN_EXTENSION = re.compile(rf'(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))})"?(?=\s|$)', re.I)

# What spreadsheets write. Each further candidate is one more way to misread a short table.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "cp932", "cp949", "cp950", "gb18030", "mac_roman", "cp850"),
)
_NOT_TABLES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "a compressed file",
    b"{\\rtf": "a rich text file",
}


def read_sheets(path: Path, notices: list[str], encoding: str | None = None) -> list[Sheet]:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a table of labels")
        _check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            data = file.read(-1 if path.is_file() else MAX_TABLE_BYTES + 1)  # a pipe has no size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    _check_size(path, len(data))
    if data.startswith(b"PK\x03\x04"):
        _check_size(path, unpacked_size(path, data))
        return worksheets(path, data)
    for start, kind in _NOT_TABLES.items():
        if data.startswith(start):
            raise InputError(f"{path} is {kind}: save it as CSV or .xlsx")
    text = _decode(path, data, notices, encoding).replace("\ufeff", "").rstrip("\x1a\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{path}, line {line}: a NUL byte, so this is damaged or not a CSV file. "
            f"If it is text, {OVERRULE}"
        )
    if re.match(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\]\s*$', text):
        return [from_json(path, text)]
    if re.match(r"\s*<(\?xml|annotation)", text):
        return [from_xml(path, text.lstrip())]
    data = text.rstrip("\r\n").encode(errors="surrogatepass")
    splitters = [partial(_delimited, path, delimiter) for delimiter in ",;\t|"]
    listed = _sheet(partial(_listed, path), data)._replace(is_list=True)
    return [*(_sheet(split, data) for split in splitters), listed]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is above the limit of {MAX_TABLE_BYTES:,} bytes for a table")


def _decode(path: Path, data: bytes, notices: list[str], given: str | None) -> str:
    import chardet

    if data.startswith(codecs.BOM_UTF8):  # it says what it is, whatever other tables are in
        given = "utf-8"
    sample = b"" if given else _with_accents(data)
    encoding = (
        given
        or chardet.detect(sample, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
        or "utf-8"  # for control characters, which are named later
    )
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{path}, line {line}: not valid {encoding}; {OVERRULE}") from error
    guessed = not given and not encoding.lower().startswith(("ascii", "utf"))
    if guessed and (example := re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", text)):
        notices.append(
            f"{path} is not UTF-8. Its encoding was guessed to be {encoding}, in which it says "
            f"{example[0]!r}. If a name or label is misspelt, {OVERRULE}."
        )
    return text


def _with_accents(data: bytes) -> bytes:
    """Each cell with an accent, once: thousands of file names would drown them out."""
    if len(data) > _LONG and b"\0" not in data[:_LONG]:
        lines = io.BytesIO(b"" if data.isascii() else data)
        data = b"".join(line for line in lines if not line.isascii())
    cells = dict.fromkeys(_BETWEEN_CELLS.split(data[:_LONG]))
    return b" ".join(cell for cell in cells if not cell.isascii() or b"\0" in cell)


def _sheet(split: Callable[[bytes], Iterator[Row]], data: bytes) -> Sheet:
    def excerpt() -> Iterator[Row]:
        step = len(data) // EXCERPT_ROWS
        for start in range(0, len(data), step):
            if before := _LINE_END.search(data, start, start + step):
                end = _LINE_END.search(data, before.end())
                with suppress(InputError):  # the line is part of a cell that has several
                    yield from split(data[before.end() : end.start() if end else None])

    return Sheet("", partial(split, data), excerpt=excerpt if len(data) > _LONG else None)


def _lines(path: Path, data: bytes) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", "surrogatepass", newline="")
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise InputError(
                f"{path}, line {number}: above the limit of {MAX_LINE:,} characters for a row"
            )
        yield line


def _listed(path: Path, data: bytes) -> Iterator[Row]:
    """A name, a space and a label on each line, as training frameworks have it."""
    for number, line in enumerate(map(str.strip, _lines(path, data)), 1):
        if ending := _AFTER_AN_EXTENSION.search(line):
            yield Row(number, [line[: ending.end()].strip('"'), line[ending.end() :].strip(' \t"')])
        elif line:
            yield Row(number, line.split(None, 1))


def _delimited(path: Path, delimiter: str, data: bytes) -> Iterator[Row]:
    # A quote left open would swallow the rest of the file, so see that the last line arrives.
    lines, number = chain(_lines(path, data), ["\0"]), 0
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                break
            number += 1
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(number, cells)
    raise InputError(
        f"{path}, row {number + 1}: a quotation mark is never closed, or a cell is far too long"
    )
