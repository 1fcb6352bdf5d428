"""Tables as CSV, in which nothing that a person typed can act as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

# Also after a semicolon, where Excel starts a new cell in much of the world.
_FORMULA = r"[\s\"]*[=+\-@]"
_FORMULA_START, _ANY_FORMULA = re.compile(rf"(^|;)(?={_FORMULA})"), re.compile(f";{_FORMULA}")
_ROWS_AT_ONCE = 500


def as_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield "\N{BYTE ORDER MARK}"  # Without it, Excel does not take the file for UTF-8.
    lines: Iterator[Sequence[object]] = chain([headings], rows)
    while some := list(islice(lines, _ROWS_AT_ONCE)):
        # Formulas are rare, and one search of many cells is far quicker than one of each.
        texts = [cell for line in some for cell in line if isinstance(cell, str)]
        if _ANY_FORMULA.search(";" + ";".join(texts)):
            some = [list(map(_cell, line)) for line in some]
        text = io.StringIO()
        csv.writer(text).writerows(some)
        yield text.getvalue()


def _cell(value: object) -> object:
    return _FORMULA_START.sub(r"\1'", value) if isinstance(value, str) else value
