"""The geometry of line charts, which a template draws as SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 520, 230
LEFT, RIGHT, TOP, BOTTOM = 52, 504, 12, 190


@dataclass(frozen=True)
class Axis:
    title: str
    tick: Callable[[int], str] = str
    most_ticks: int = 10


ROUNDS = Axis("Round")


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    text: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    lines: dict[str, list[Mark]]
    x_ticks: list[Mark]
    y_ticks: list[Mark]
    width: int = WIDTH
    height: int = HEIGHT
    right: int = RIGHT
    dotted: bool = True


def line_chart(
    title: str,
    series: dict[str, dict[int, float | None]],
    percent: bool = False,
    axis: Axis = ROUNDS,
) -> Chart | None:
    """`series` maps each line's name to its values along the axis. None if there are none."""
    known = {
        name: {number: value for number, value in values.items() if value is not None}
        for name, values in series.items()
    }
    numbers = sorted({number for values in known.values() for number in values})
    if not numbers:
        return None
    values = [value for line in known.values() for value in line.values()]
    levels = _levels(min(*values, 0.96), 1) if percent else _levels(0, max(*values, 0.01))

    def x(number: int) -> float:
        span = numbers[-1] - numbers[0]
        share = (number - numbers[0]) / span if span else 0.5
        return round(LEFT + 12 + share * (RIGHT - LEFT - 24), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (value - levels[0]) / (levels[-1] - levels[0]) * (BOTTOM - TOP), 1)

    exact, brief = (".1%", ".0%") if percent else (".3f", "g")
    return Chart(
        title,
        axis.title,
        lines={
            name: [
                Mark(x(n), y(value), f"{axis.title} {axis.tick(n)}: {value:{exact}}")
                for n, value in line.items()
            ]
            for name, line in known.items()
            if line
        },
        x_ticks=[
            Mark(x(number), BOTTOM + 18, axis.tick(number))
            for number in numbers[:: math.ceil(len(numbers) / axis.most_ticks)]
        ],
        y_ticks=[Mark(LEFT, y(level), f"{level:{brief}}") for level in levels],
    )


def unit_chart(
    title: str, x_title: str, curves: Mapping[str, Sequence[tuple[float, float]]], dotted: bool
) -> Chart | None:
    """Both axes run from 0 to 100%. None if there is no curve."""

    def mark(x: float, y: float, text: str) -> Mark:
        return Mark(
            round(LEFT + x * (RIGHT - LEFT), 1), round(BOTTOM - y * (BOTTOM - TOP), 1), text
        )

    lines = {
        name: [mark(x, y, f"{x:.0%}: {y:.0%}") for x, y in curve]
        for name, curve in curves.items()
        if curve
    }
    levels = _levels(0, 1)
    x_ticks = [Mark(mark(level, 0, "").x, BOTTOM + 18, f"{level:.0%}") for level in levels]
    y_ticks = [mark(0, level, f"{level:.0%}") for level in levels]
    return Chart(title, x_title, lines, x_ticks, y_ticks, dotted=dotted) if lines else None


def _levels(low: float, high: float) -> list[float]:
    """About five round values that span `low` to `high`."""
    rough = (high - low) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return [round(index * step, 9) for index in range(first, last + 1)]
