"""Results go to stdout; progress and remarks go to stderr."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")

# File and hospital names may hold square brackets and colons, which rich would take as markup.
results = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
remarks = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share of the work that is done."""
    with Progress(
        console=remarks,
        transient=True,
        disable=not remarks.is_terminal,
        redirect_stdout=results.is_terminal,
    ) as bars:
        bar = bars.add_task(description, total=1)
        yield lambda share: bars.update(bar, completed=share)


def with_progress(items: Sequence[T], description: str) -> Iterable[T]:
    with progress_bar(description) as progress:
        for done, item in enumerate(items):
            progress(done / len(items))
            yield item
