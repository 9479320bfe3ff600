"""The rows that have a target and a baseline, as bars on a logarithmic axis, in SVG."""

import math
from html import escape

import report
from results import Json, Target

WIDTH, LEFT, RIGHT, TOP, LINE = 1040, 470, 850, 78, 24
MET, MISSED, INK, GRID = "#2166ac", "#d6604d", "#222", "#ddd"


def as_svg(results: Json) -> str:
    rows = [(part, row) for part, row in report.rows_of(results) if row["target"] and row["gain"]]
    values = [0.5, 2.0] + [value for _, row in rows for value in (row["gain"], _least_gain(row))]
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    bottom = TOP + LINE * len(rows)

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log10(value) - low) / (high - low), 1)

    title = f"snapvm against its baselines, under {results['setting']['Accelerator']}"
    shapes = [
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 24, title, 'font-size="16" font-weight="bold"'),
        _text(12, 44, "How many times better snapvm's median is. A black mark is the target."),
    ]
    for power in range(low, high + 1):
        at = x(10.0**power)
        shapes.append(_line(at, TOP - 6, bottom, INK if power == 0 else GRID, 1))
        shapes.append(_text(at, TOP - 12, f"{10.0**power:,g}×", 'text-anchor="middle"'))
    for number, (part, row) in enumerate(rows):
        y = TOP + LINE * number
        start, end = sorted((x(1), x(row["gain"])))
        colour = MET if row["target"]["met"] else MISSED
        name = f"{row['measure']} / {row['baseline']['name']}".replace("`", "")
        outcome = f"{report.ratio(row)} ({report.goal(row)}) {report.verdict(part, row)}"
        shapes += [
            _text(LEFT - 10, y + 15, name, 'text-anchor="end"'),
            f'<rect x="{start}" y="{y + 4}" width="{max(end - start, 1):.1f}" height="14" '
            f'fill="{colour}"/>',
            _line(x(_least_gain(row)), y + 1, y + 21, "black", 3),
            _text(RIGHT + 16, y + 15, outcome),
        ]
    if any(part["reduced"] for part, _ in rows):
        shapes.append(_text(12, bottom + 18, report.REDUCED.removeprefix("\\")))
    start_tag = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" role="img" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    return "\n".join([start_tag, *shapes, "</svg>", ""])


def _least_gain(row: Json) -> float:
    target = Target(row["target"]["kind"], row["target"]["bound"])
    if target.kind == "limit":
        return float(row["baseline"]["median"] / target.bound)
    return target.least_gain


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'


def _line(x: float, top: float, bottom: float, colour: str, width: int) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'
