"""Numbers and categories as people type them, and as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from bcofast.cli.common import as_text
from bcofast.storage.files import spreadsheet_text

MARKS = {"point": ".", "comma": ","}
MISSING = ("", "nan", "null", "n/a", "#n/a")  # not "NA" or "none", which name categories too
SPACES = " \u00a0\u202f\u2009'\u2019"  # what groups digits, other than a point or a comma
NUMBERS = {
    name: re.compile(
        rf"[-+]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{SPACES}]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity|nan)",
        re.IGNORECASE | re.ASCII,
    )
    for name, mark, other in [("point", ".", ","), ("comma", ",", ".")]
}


def readings(text: str) -> dict[str, float]:
    """The number, under each decimal mark with which the text is one. "1,234" has two."""
    text = text.strip().replace("\u2212", "-")
    found = {}
    for name, mark in MARKS.items():
        if NUMBERS[name].fullmatch(text):
            digits = "".join(c for c in text if c == mark or c not in ".," + SPACES)
            found[name] = float(digits.replace(mark, "."))
    return found


def typed_number(text: str) -> float:
    """A number in an argument, which has a decimal point and no grouping."""
    try:
        return float(text)
    except ValueError:
        hint = "; write it with a decimal point, and no other marks" if readings(text) else ""
        raise ValueError(f"{text.strip()!r:.60} is not a number{hint}") from None


def feature(text: str, number: Callable[[str], float] = typed_number) -> Any:
    """A value of the context. Double quotes make a category of what would be something else."""
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] == '"':
        return text[1:-1]
    if text.lower() in MISSING:
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return number(text) if readings(text) else text


def pairs(
    words: Iterable[str],
    option: str,
    read: Callable[[str], Any],
    names: Collection[str] | None = None,
) -> dict[str, Any]:
    """The values of a repeated option of the form NAME=VALUE."""
    values = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise ValueError(f"{option} takes NAME=VALUE, not {word!r:.60}")
        if names is not None and name not in names:
            raise ValueError(
                f"{option} has {name!r}, but the spec has {', '.join(names) or 'none'}"
            )
        if name in values:
            raise ValueError(f"{option} has {name!r} twice")
        try:
            values[name] = read(text)
        except ValueError as error:
            raise ValueError(f"{option} {name}: {error}") from None
    return values


def cell(value: object) -> str:
    """A value for a CSV file, in which text stays text."""
    if isinstance(value, float):
        return repr(value)
    return spreadsheet_text(value) if isinstance(value, str) else as_text(value)


def feature_cell(value: object) -> str:
    """What `feature` reads back as it was."""
    if isinstance(value, str) and feature(value, lambda _: 0.0) != value:
        return f'"{value}"'
    return "" if value is None else cell(value)


def csv_text(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def unguarded(text: str) -> str:
    """Undoes `spreadsheet_text`."""
    return text[1:] if text[:1] == "'" and spreadsheet_text(text[1:]) == text else text
