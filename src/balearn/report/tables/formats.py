"""A table as CSV, Markdown and LaTeX. In each, a user's text stays text."""

import csv
import io
import math
import re
from typing import Any

from balearn.data.spreadsheet import guard
from balearn.report.tables.table import Block, Entry, Table

_ROWS_ON_A_PAGE = 40
_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # After a row's \\, these would be read as its arguments.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "−": "$-$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≥": r"$\geq$",
    }
)


def to_csv(table: Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(guard, table.columns))
    writer.writerows(map(_field, record) for record in table.records)
    return text.getvalue()


def _field(value: Any) -> Any:
    if isinstance(value, str):
        return guard(value)
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else None
    return value


def to_markdown(table: Table) -> str:
    parts = [f"# {_markdown(table.title)}", _markdown(table.note)]
    for block in table.filled_blocks:
        rule = [":--"] * block.names + ["--:"] * (len(block.header) - block.names)
        rows = [map(_markdown, block.header), rule, *(map(_markdown_entry, r) for r in block.rows)]
        if block.title:
            parts.append(f"## {_markdown(block.title)}")
        parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(parts) + "\n"


def _markdown(text: str) -> str:
    # An underscore between letters is never emphasis, so least_confident is left readable.
    special = r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", _CONTROL.sub(" ", text))


def _markdown_entry(entry: Entry) -> str:
    text = f"**{_markdown(entry.text)}**" if entry.strong else _markdown(entry.text)
    return f"{text} ({_markdown(entry.detail)})" if entry.detail else text


def to_latex(table: Table) -> str:
    blocks = (_latex_block(table, block) for block in table.filled_blocks)
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx,longtable}", *blocks]) + "\n"


def _latex_block(table: Table, block: Block) -> str:
    title = f"{table.title}: {block.title}" if block.title else table.title
    caption = rf"\caption{{{_latex(title)}. {_latex(table.note)}}}"
    columns = "l" * block.names + "r" * (len(block.header) - block.names)
    head = [r"\toprule", " & ".join(map(_latex, block.header)) + r" \\", r"\midrule"]
    body = [" & ".join(map(_latex_entry, row)) + r" \\" for row in block.rows] + [r"\bottomrule"]
    if len(block.rows) > _ROWS_ON_A_PAGE:
        start = [r"{\scriptsize\setlength{\tabcolsep}{2pt}", rf"\begin{{longtable}}{{{columns}}}"]
        head = [caption + r" \\", *head, r"\endfirsthead", *head, r"\endhead"]
        end = [r"\end{longtable}}"]
    else:
        shrink_to_fit = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        start = [r"\begin{table}", r"\centering", caption, shrink_to_fit]
        start.append(rf"\begin{{tabular}}{{{columns}}}")
        end = [r"\end{tabular}}", r"\end{table}"]
    return "\n".join([*start, *head, *body, *end])


def _latex(text: str) -> str:
    parts = re.split(r"(?<=-)(?=-)", _CONTROL.sub(" ", text))  # or two hyphens become a dash
    return "{}".join(part.translate(_LATEX) for part in parts)


def _latex_entry(entry: Entry) -> str:
    text = rf"\textbf{{{_latex(entry.text)}}}" if entry.strong else _latex(entry.text)
    return rf"{text} {{\scriptsize ({_latex(entry.detail)})}}" if entry.detail else text
