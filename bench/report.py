"""The results as Markdown, aligned so that it also reads in a terminal."""

from results import Json

REDUCED = "\\* At less than the scale that the target is set for."


def figure(value: float) -> str:
    """Three significant digits, and all those before the point."""
    whole = isinstance(value, int) or abs(value) >= 100
    return f"{value:,.{0 if whole else 1 if abs(value) >= 10 else 2}f}"


def ratio(row: Json) -> str:
    """Put the way that the row's target is."""
    if row["gain"] is None:
        return ""
    within = row["target"] and row["target"]["kind"] == "within"
    return f"{figure(1 / row['gain'] if within else row['gain'])}×"


def goal(row: Json) -> str:
    forms = {"gain": "≥ {:g}×", "within": "≤ {:g}×", "limit": "≤ {:,g} " + row["unit"]}
    return str(forms[row["target"]["kind"]].format(row["target"]["bound"]))


def verdict(part: Json, row: Json) -> str:
    return ("met" if row["target"]["met"] else "missed") + ("*" if part["reduced"] else "")


def rows_of(results: Json) -> list[tuple[Json, Json]]:
    """Each row, with its part."""
    return [(part, row) for part in results["parts"].values() for row in part["rows"]]


def as_markdown(results: Json) -> str:
    heads = ["Measure", "snapvm", "p95", "Baseline", "Median", "p95", "Ratio"]
    judged = [(part, row) for part, row in rows_of(results) if row["target"]]
    others = [row for _, row in rows_of(results) if not row["target"]]
    blocks = ["\n".join(f"- {name}: {value}" for name, value in results["setting"].items())]
    if judged:
        lines = [
            [*_cells(row), goal(row), verdict(part, row), _floor(row, results)]
            for part, row in judged
        ]
        blocks.append("### Targets")
        blocks.append(_table([*heads, "Target", "Result", "Floor"], "<>><>>>><<", lines))
    if any(part["reduced"] for part, _ in judged):
        blocks.append(REDUCED)
    if others:
        blocks += ["### Without a target", _table(heads, "<>><>>>", list(map(_cells, others)))]
    lines = [_part_cells(name, part) for name, part in results["parts"].items()]
    blocks += ["### Scales", _table(["Part", "Scale", "Took", "Outcome"], "<<><", lines)]
    return "\n\n".join(blocks)


def _cells(row: Json) -> list[str]:
    def side(summary: Json | None) -> list[str]:
        if summary is None:
            return ["", ""]
        p95 = figure(summary["p95"]) if len(summary["samples"]) > 1 else ""
        return [f"{figure(summary['median'])} {row['unit']}", p95]

    name = row["baseline"]["name"] if row["baseline"] else ""
    return [row["measure"], *side(row["snapvm"]), name, *side(row["baseline"]), ratio(row)]


def _floor(row: Json, results: Json) -> str:
    """With its figure, if the rows that it is made of have been measured."""
    if not (floor := row.get("floor")):
        return ""
    medians = {each["measure"]: each["snapvm"]["median"] for _, each in rows_of(results)}
    if not floor["terms"] or not floor["terms"].keys() <= medians.keys():
        return str(floor["reason"])
    value = sum(factor * medians[name] for name, factor in floor["terms"].items())
    return f"{figure(value)} {row['unit']}: {floor['reason']}"


def _part_cells(name: str, part: Json) -> list[str]:
    scale = " ".join(f"--{flag} {value}" for flag, value in part["scale"].items())
    outcome = "ran"
    if part["error"]:
        # An error may quote a guest.
        text = "".join(c if c.isprintable() and c not in "`|" else " " for c in part["error"])
        outcome = f"FAILED: `{text[:100]}`"
    return [f"`{name}`", f"`{scale}`" if scale else "", f"{part['seconds']:,.0f} s", outcome]


def _table(heads: list[str], sides: str, lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heads, *lines, strict=True)]
    rule = [
        "-" * (width - 1) + (":" if side == ">" else "-")
        for width, side in zip(widths, sides, strict=True)
    ]
    forms = list(map("{}{}".format, sides, widths))
    return "\n".join(
        f"| {' | '.join(map(format, line, forms))} |" for line in [heads, rule, *lines]
    )
