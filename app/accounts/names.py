from collections.abc import Callable
from itertools import chain, count


def first_unused(name: str, is_taken: Callable[[str], object]) -> str:
    """The name itself, or else with a number, as in `pacs (2)`."""
    candidates = chain([name], (f"{name} ({number})" for number in count(2)))
    return next(each for each in candidates if not is_taken(each))
