"""Every answer that the page has acknowledged, in an SQLite file to which entries are only added.

It uses the rollback journal, since the write-ahead log is unsafe on a network file system.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from balearn.base.errors import DamagedFileError, InputError
from balearn.base.wording import printable
from balearn.data.labels.marks import Mark, check_cell

FILE_NAME, FORMAT = "annotations.sqlite", 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    number INTEGER PRIMARY KEY,
    content TEXT NOT NULL,  -- the file's hash
    path TEXT NOT NULL,
    label TEXT NOT NULL,
    mark TEXT NOT NULL,  -- as in the check column
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    saved_label TEXT NOT NULL,  -- what this entry's row said when labels.csv was last read
    saved_mark TEXT NOT NULL
)
"""


class Entry(NamedTuple):
    path: str
    label: str  # a class, `skip`, or empty for a label that was taken back
    mark: Mark | None = None  # if it is a check's answer


class Annotations:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.latest = dict[str, Entry]()  # by content, the latest last
        self.numbers = dict[str, list[int]]()  # of each content's entries
        self.saved = dict[int, Entry]()  # by number: its row, as a spreadsheet last had it
        if not self.path.exists():
            return
        with self._transaction() as database:
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise InputError(f"{self.path} has format {found}: upgrade balearn")
            rows = database.execute("SELECT * FROM entries ORDER BY number") if found else []
            for number, content, path, label, mark, _, saved_label, saved_mark in rows:
                self._note(number, content, Entry(path, label, Mark.read(mark)))
                self.saved[number] = Entry(path, saved_label, Mark.read(saved_mark))

    def add(self, entries: Mapping[str, Entry], saved: Mapping[int, Entry]) -> None:
        """All of it is on disk when this returns, and none of it if it raises."""
        if not entries and not saved:
            return
        numbered = list(enumerate(entries.items(), len(self.saved) + 1))
        with self._transaction() as database:
            database.execute(_SCHEMA)
            database.execute(f"PRAGMA user_version = {FORMAT}")
            database.executemany(
                "INSERT INTO entries (number, content, path, label, mark, saved_label, saved_mark) "
                "VALUES (?1, ?2, ?3, ?4, ?5, ?4, ?5)",
                [(n, c, printable(e.path), e.label, check_cell(e.mark)) for n, (c, e) in numbered],
            )
            database.executemany(
                "UPDATE entries SET saved_label = ?, saved_mark = ? WHERE number = ?",
                [(e.label, check_cell(e.mark), number) for number, e in saved.items()],
            )
        for number, (content, entry) in numbered:
            self._note(number, content, entry)
        self.saved |= saved

    def _note(self, number: int, content: str, entry: Entry) -> None:
        self.latest.pop(content, None)
        self.latest[content] = self.saved[number] = entry
        self.numbers.setdefault(content, []).append(number)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                for pragma in ("synchronous = EXTRA", "fullfsync = ON", "temp_store = MEMORY"):
                    database.execute(f"PRAGMA {pragma}")
                database.execute("BEGIN")
                yield database
        except sqlite3.OperationalError as error:  # such as a full disk
            raise OSError(f"{self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise DamagedFileError(
                f"{self.path} is damaged ({error}). Move it away to go on from labels.csv"
            ) from error
