"""The cells of a CSV or xlsx file, as text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePath

MAX_TABLE_BYTES = 20_000_000
MAX_WORKBOOK_BYTES = 200_000_000
"""Unpacked."""
MAX_COLUMNS = 200
TABLE_NAME = r"\.(csv|tsv|xlsx|xls|ods)$|(h[eo]ld|label|list|split|test|train|val)[^/]*\.txt$"
"""In any letter case. Other text files are notes and reports."""
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"

Rows = Iterator[list[str]]


class UnusableTable(Exception):
    """The message names the cause, and the remedy where there is one."""


def is_table(path: PurePath) -> bool:
    return bool(re.search(TABLE_NAME, path.name, re.IGNORECASE))


def sheets(content: bytes) -> Iterator[Rows]:
    """A workbook's visible sheets, or a text split by each of the delimiters that Excel uses."""
    if len(content) > MAX_TABLE_BYTES:
        raise UnusableTable(f"The table is larger than {MAX_TABLE_BYTES // 1_000_000} MB.")
    if content.startswith(b"PK\x03\x04"):
        return map(_guarded, _workbook(content))
    if content.startswith(_OLD_WORKBOOK):
        raise UnusableTable(
            "The workbook is in Excel's old format, or has a password. Save it as xlsx."
        )
    from bs4.dammit import UnicodeDammit  # Slow to load, and few starts need it.

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return (_guarded(_split(text, delimiter)) for delimiter in ",;\t")


def _split(text: str, delimiter: str) -> Rows:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _workbook(content: bytes) -> list[Rows]:
    import openpyxl  # Slow to load, and few starts need it.

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked <= MAX_WORKBOOK_BYTES:
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in visible:
                sheet.reset_dimensions()  # Exporters misstate them.
            cells = (sheet.iter_rows(max_col=MAX_COLUMNS, values_only=True) for sheet in visible)
            return [(list(map(_text, row)) for row in rows) for rows in cells]
    except Exception:  # Parsers raise nearly anything on a damaged file.
        raise UnusableTable("The workbook cannot be read. Save it again, as xlsx.") from None
    raise UnusableTable(f"The workbook unpacks to over {MAX_WORKBOOK_BYTES // 1_000_000} MB.")


def _guarded(rows: Rows) -> Rows:
    try:
        yield from rows
    except Exception:
        raise UnusableTable("The table is damaged, or has a quote that is never closed.") from None


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return "" if value is None else str(value)
