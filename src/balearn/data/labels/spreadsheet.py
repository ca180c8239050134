"""Writing CSV files that a spreadsheet reads as text, and runs no formula from."""

import re

# Text that already starts with apostrophes gains one more, so that the pair is exactly inverse.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n])")
_KEPT_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")  # a longer one is saved as 1.23457E+11

# A spreadsheet reads its user's language: English, German, French, Spanish, Italian, Portuguese,
# Dutch or Russian.
_TRUTHS = re.compile(
    "true|false|wahr|falsch|vrai|faux|verdadero|falso|vero|verdadeiro|waar|onwaar|истина|ложь"
)
_MONTHS = (
    "january february march april may june july august september october november december "
    "januar februar märz mrz mai juni juli oktober dezember "
    "janvier février mars avril juin juillet août septembre octobre novembre décembre "
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre "
    "gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre "
    "janeiro fevereiro março maio junho julho setembro outubro novembro dezembro "
    "januari februari maart mrt mei augustus "
    "январь февраль март апрель май июнь июль август сентябрь октябрь ноябрь декабрь"
)
_DAYS = "monday tuesday wednesday thursday friday saturday sunday 年 月 日"
_OF_A_DATE = {word[:end] for word in f"{_MONTHS} {_DAYS}".split() for end in range(3, 10)}
_IN_A_NUMBER = re.compile(r"(?<=[\d.,])e(?=[+-]?\d)|(?<=\d)(?:t(?=\d)|\s*[ap]m\b|\s[ap]\b)")


def guard(text: str) -> str:
    """`text` as a cell that a spreadsheet will not evaluate."""
    return "'" + text if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    """Undo `guard`. Cells that were never guarded, or lost their guard, pass through."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def guard_label(text: str) -> str:
    """`text` as a cell that a spreadsheet also saves unchanged: 007 becomes '007."""
    return "'" + text if _is_a_value(text) else guard(text)


def unguard_value(cell: str) -> str:
    """Undo what `guard_label` adds to `guard`. In another table, '07 is a label of its own."""
    return cell[1:] if cell.startswith("'") and _is_a_value(cell[1:]) else cell


def encoded(table: str) -> bytes:
    """Without the byte order mark, Excel would read and save accents in its own code page."""
    return table.encode("utf-8-sig")


def _is_a_value(text: str) -> bool:
    """Whether a spreadsheet may take it for a number, date or truth, and save that otherwise."""
    if _FORMULA.match(text):  # which has a guard already
        return False
    if _TRUTHS.fullmatch(lower := text.lower().strip().lstrip("'")):
        return True
    if _KEPT_NUMBER.fullmatch(text) or not re.search(r"\d", text):
        return False
    return set(re.findall(r"[^\W\d]+", _IN_A_NUMBER.sub("", lower))) <= _OF_A_DATE
