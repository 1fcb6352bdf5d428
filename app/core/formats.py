"""Figures and findings in words, for pages and commands alike."""

from ml.labels import Label

FINDINGS = {
    Label.PNEUMONIA: "Pneumonia detected",
    Label.NORMAL: "No pneumonia detected; other findings not assessed",
}
MISSING = "\N{EN DASH}"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}"


def score(probability: float) -> str:
    """Rounded down and never a flat 0 or 100: it must not seem to reach a threshold it missed."""
    tenths = int(probability * 1000)
    return "<0.1%" if tenths < 1 else f"{min(tenths, 999) / 10}%"


def decimal(value: float | None) -> str:
    return MISSING if value is None else f"{value:.3f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def age_ranges(ranges: list[tuple[int, int]]) -> str:
    return " and ".join(f"{youngest} to {oldest}" for youngest, oldest in ranges)


def file_size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 3)
    return f"{count / 1000**power:g} {('bytes', 'kB', 'MB', 'GB')[power]}"


def age(years: float) -> str:
    return counted(int(years), "year") if years >= 2 else counted(int(years * 12 + 1e-6), "month")
