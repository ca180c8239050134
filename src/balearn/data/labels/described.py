"""Which folder a table describes, where several hold images of the same names."""

import posixpath
import re
from collections import Counter
from pathlib import Path

from balearn.base.errors import InputError
from balearn.base.wording import counted, some_of
from balearn.data.labels.columns import Record
from balearn.data.names import hinted_split


def narrow_to_one_folder(
    table: Path, records: list[Record], matches: list[list[str]], notices: list[str]
) -> list[list[str]]:
    """`matches` are the images that each record may mean."""
    matches = [_in_its_split(record, found) for record, found in zip(records, matches, strict=True)]
    homes = [
        {image: _home(record.path, image) for image in found}
        for record, found in zip(records, matches, strict=True)
    ]
    unsure = [position for position, home in enumerate(homes) if len(set(home.values())) > 1]
    if not unsure:
        return matches
    counts = Counter(folder for home in homes for folder in set(home.values()))
    whole = [folder for folder, count in counts.items() if count == sum(map(bool, homes))]
    split = hinted_split(table.stem)
    if len(named := [f for f in counts if split and _split_of(f) == split]) == 1:
        chosen, why = named[0], "as its name suggests"
    elif len(whole) == 1 and _split_of(whole[0]) != "test":
        chosen, why = whole[0], "the only one that has them all"
    elif whole:
        first = unsure[0]
        raise InputError(
            f"{records[first].place}: '{records[first].path}' matches several images "
            f"({some_of(matches[first], 3)}), as do {counted(len(unsure) - 1, 'other row')}. Move "
            "the table into the folder that it describes, or put the folder in each path"
        )
    else:
        return matches
    notices.append(
        f"Several folders have the names in {table}. It is taken to describe "
        f"{chosen or '.'}/, {why}."
    )
    return [[image for image, folder in home.items() if folder == chosen] for home in homes]


def _in_its_split(record: Record, found: list[str]) -> list[str]:
    if len(found) < 2 or not (split := hinted_split(record.split)):
        return found
    return [image for image in found if _split_of(posixpath.dirname(image)) == split] or found


def _home(text: str, image: str) -> str:
    """The folder from which the path `text` leads to `image`."""
    return "/".join(image.split("/")[: -len(re.split(r"[/\\]", text))])


def _split_of(folder: str) -> str | None:
    return next(filter(None, map(hinted_split, reversed(folder.split("/")))), None)
