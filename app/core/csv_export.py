"""Tables as CSV, in which nothing that a person typed can act as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

# Also after a semicolon, where Excel starts a new cell in much of the world.
_FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")
_ROWS_AT_ONCE = 200


def as_csv(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    yield "\N{BYTE ORDER MARK}"  # Without it, Excel does not take the file for UTF-8.
    lines = chain([headings], rows)
    while some := list(islice(lines, _ROWS_AT_ONCE)):
        text = io.StringIO()
        csv.writer(text).writerows(map(_cell, line) for line in some)
        yield text.getvalue()


def _cell(value: object) -> object:
    return _FORMULA_START.sub(r"\1'", value) if isinstance(value, str) else value
