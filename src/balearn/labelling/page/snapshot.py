"""All that the server knows at one moment, and what follows from it. It never changes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from balearn.data.labels.cells import SKIP
from balearn.labelling import sentences
from balearn.labelling.accuracy import USUAL_SIZE, next_size
from balearn.labelling.assessment import Assessment, Predicted
from balearn.labelling.check import Check, draw_order
from balearn.labelling.page import edits
from balearn.labelling.page.annotations import Entry
from balearn.labelling.page.messages import Catalogue, Doubted, Guesses, Outlook, Queue
from balearn.labelling.page.table import Contents


@dataclass(frozen=True)
class Snapshot:
    table: Contents
    version: int  # of the labels that a model learns from
    seed: int
    catalogue: Catalogue
    by_hash: Sequence[str] = ()  # the files in the order in which they are read: a random one
    queue: Queue = field(default_factory=Queue)
    outlook: Outlook | None = None
    doubted: Doubted = field(default_factory=Doubted)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """Those with an answer, of the files that are here or may yet turn up."""
        paths, complete = self.catalogue.paths, self.catalogue.complete
        return {
            c: e for c, e in self.table.entries.items() if e.label and (c in paths or not complete)
        }

    def copies(self, content: str) -> list[str]:
        """The files with the same pixels, itself included, as far as they have been read."""
        layout = self.outlook and self.outlook.layout
        row = layout.row_of.get(content) if layout else None
        return [content] if not layout or row is None else layout.files[row]

    def with_copies(self, contents: Iterable[str]) -> set[str]:
        return {copy for content in contents for copy in self.copies(content)}

    @cached_property
    def answered(self) -> set[str]:
        return self.with_copies(self.entries)

    def is_open(self, content: str) -> bool:
        return content not in self.answered and content in self.catalogue.paths

    def guesses(self, content: str) -> Guesses:
        """Under the classes' present names."""
        found = self.queue.guesses.get(content) or (self.outlook and self.outlook.guesses(content))
        named = [(self.table.renamed.get(name, name), chance) for name, chance in found or ()]
        return [guess for guess in named if guess[0] in self.table.classes]

    @cached_property
    def open_rows(self) -> np.ndarray:
        """The outlook's rows that have no answer."""
        if not self.outlook or not (layout := self.outlook.layout):
            return np.zeros(0, int)
        is_open = np.ones(len(layout.files), bool)
        is_open[[layout.row_of[c] for c in self.entries if c in layout.row_of]] = False
        return np.flatnonzero(is_open)

    @cached_property
    def check(self) -> Check:
        catalogue, given = self.catalogue, edits.checked(self.entries)
        taught = self.with_copies(self.entries.keys() - self.with_copies(given))
        files = catalogue.copies if catalogue.complete else {}
        order_of = catalogue.order if catalogue.complete else draw_order
        return Check(files, taught, given, self.seed, self.copies, order_of)

    @property
    def is_current(self) -> bool:
        """Whether the outlook is of every image, and of a model that knows just these labels."""
        outlook = self.outlook
        if not outlook or not outlook.layout or outlook.version != self.version:
            return False
        return outlook.layout.complete and len(outlook.layout.row_of) == len(self.catalogue.paths)

    @cached_property
    def assessment(self) -> Assessment | None:
        if not self.is_current or not (outlook := self.outlook) or not outlook.classes:
            return None
        assert outlook.layout
        if outlook.layout.row_of.keys() != self.catalogue.paths.keys():
            return None  # the folder has changed, and the next outlook is on its way
        is_near = outlook.is_near_a_label
        if is_near is None:
            is_near = np.zeros(len(outlook.probs), bool)
        predicted = Predicted(
            outlook.classes, outlook.likeliest[:, 0], outlook.probs[:, 0], is_near
        )
        return Assessment(self.check, predicted, outlook.layout.row_of)

    @cached_property
    def status(self) -> dict[str, Any]:
        entries, answers = self.entries, {c: label for c, (label, _) in self.check.given.items()}
        assessment = self.assessment if answers else None
        taught = Counter(entry.label for c, entry in entries.items() if c not in answers)
        checked, guessed = Counter(answers.values()), Counter[str]()
        if self.outlook and self.outlook.classes:
            counts = np.bincount(self.outlook.likeliest[self.open_rows, 0])
            for name, count in zip(self.outlook.classes, counts.tolist(), strict=False):
                guessed[self.table.renamed.get(name, name)] += count
        classes = [
            {
                "name": name,
                "labels": taught[name],
                "checks": checked[name],
                "guesses": guessed[name],
            }
            for name in self.table.classes
        ]
        return {
            "classes": classes,
            "images": len(self.catalogue.paths)
            if self.catalogue.complete
            else self.catalogue.files,
            "listed": self.catalogue.complete,
            "labelled": taught.total() - taught[SKIP],
            "skipped": taught[SKIP] + checked[SKIP],
            "missing": sum(bool(e.label) for e in self.table.entries.values()) - len(entries),
            "checked": len(self.check.going_on.given),
            "checkGoal": next_size(len(self.check.going_on.given)),
            "usualCheck": USUAL_SIZE,
            "accuracy": assessment and _accuracy(assessment),
            "findings": list(sentences.findings(assessment)) if assessment else [],
            "current": self.is_current,
            "choosing": bool(self.queue.guesses),
            "guessing": any(self.queue.guesses.values()),
        }

    def results(self, max_error: float | None) -> dict[str, Any]:
        """What only the results' view needs, and takes longer to work out."""
        if not (assessment := self.assessment):
            return {}
        found: dict[str, Any] = {
            "promise": sentences.about_promise(assessment, max_error) if max_error else ""
        }
        if assessment.accuracy:
            found["classes"] = " ".join(sentences.about_classes(assessment))
            found["scores"] = [[s.label, *sentences.about_a_class(s)] for s in assessment.by_class]
        return found


def _accuracy(assessment: Assessment) -> dict[str, Any] | None:
    found = assessment.accuracy
    return found and found._asdict() | {"sentence": sentences.about_accuracy(assessment)}
