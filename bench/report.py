"""From the stored measurements to ratios, a Markdown page and a plot."""

import json
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import asdict, frozen

from bench import faults, fix, turns

Results = Mapping[str, Any]  # by part, as results.json holds them
FIGURES = {
    "launch_s": "Launch to first request, s",
    "launch_to_work_s": "Launch to the request for the first command, s",
    "turn_20_ms": "Reply to next request, turns 1–20, ms",
    "turn_200_ms": "Reply to next request, turns 181–200, ms",
    "memory_mib": "Peak memory of the process tree, MiB",
    "request_200_kb": "Request at turns 181–200, kB",
}
TIMED_TARGETS = (
    ("Launch, direct", "launch_s", "skein", "pi", 0.5),
    ("Turn 200, direct", "turn_200_ms", "skein", "pi", 0.5),
    ("Peak memory, direct", "memory_mib", "skein", "pi", 0.33),
    ("Launch, LiteLLM", "launch_s", "skein-litellm", "mini-swe-agent", 1.1),
    ("Turn 200, LiteLLM", "turn_200_ms", "skein-litellm", "mini-swe-agent", 1.1),
)
INPUT_TARGETS = (("total", "60", 0.5), ("new", "20", 1.0), ("new", "60", 1.15))
FLOOD_MIB = 30


@frozen
class Target:
    """`values` holds one for each round. A ratio is always of two runs of the same round."""

    name: str
    unit: str
    limit: float
    values: list[float]

    @property
    def met(self) -> bool:
        return statistics.median(self.values) <= self.limit


def targets(results: Results) -> Iterator[Target]:
    runs = results.get("turns", {})
    for name, figure, ours, peer, limit in TIMED_TARGETS:
        if ours in runs and peer in runs:
            ratios = [a[figure] / b[figure] for a, b in zip(runs[ours], runs[peer], strict=True)]
            yield Target(name, f"× {peer}", limit, ratios)
    if run := results.get("growth"):
        slower = run["turn_2000_ms"] / run["turn_200_ms"]
        ratio = slower / (run["request_2000_kb"] / run["request_200_kb"])
        yield Target("Growth of a turn's time, 200 to 2,000", "× the request's", 1.0, [ratio])
    for kind, length, limit in INPUT_TARGETS:
        if {"skein", "opencode"} <= set(counts := results.get("input", {}).get(length, ())):
            ratio = counts["skein"][kind] / counts["opencode"][kind]
            yield Target(f"{kind.title()} input, {length} turns", "× opencode", limit, [ratio])
    if runs := results.get("flood"):
        worst = [max(run.values()) for run in runs]
        yield Target("Memory added by 200 MB of output", "MiB", FLOOD_MIB, worst)


def write(results: Results, folder: Path) -> None:
    rows = [
        asdict(target) | {"median": statistics.median(target.values), "met": target.met}
        for target in targets(results)
    ]
    rounded = json.loads(json.dumps({**results, "targets": rows}), parse_float=_round)
    (folder / "results.json").write_text(json.dumps(rounded, indent=1) + "\n", encoding="utf-8")
    (folder / "README.md").write_text("\n\n".join(_page(results)) + "\n", encoding="utf-8")
    if {"turns", "growth", "input"} <= results.keys():
        _plot(results, folder / "plot.png")


def _page(results: Results) -> Iterator[str]:
    yield "# Benchmark results"
    yield "Written by `python -m bench`. Figures are medians, with the range over the rounds."
    yield _table(
        ("Measure", "Skein", "Unit", "At most", "Met"),
        [(t.name, _spread(t.values), t.unit, t.limit, _met(t)) for t in targets(results)],
    )
    if {"turns", "growth", "input"} <= results.keys():
        yield "![Launch, time per turn, memory and input of each agent](plot.png)"
    if runs := results.get("turns"):
        yield f"## Time and memory\n\n{turns.__doc__}".strip()
        cells = {f: [_spread([run[f] for run in runs[agent]]) for agent in runs] for f in FIGURES}
        yield _table(("", *runs), [(name, *cells[figure]) for figure, name in FIGURES.items()])
        yield turns.METHOD
    if lengths := results.get("input"):
        yield f"## Input\n\n{fix.__doc__}\n{fix.METHOD}"
        yield "\n".join(f"- {layout}: {route}." for layout, route in fix.LAYOUTS.items())
        for length, counts in lengths.items():
            head = (f"{length} turns", "Calls", "Total", "New", "New, warm cache")
            yield _table(head, [_input_row(name, counts) for name in counts])
    if seen := results.get("faults"):
        agents = list(next(iter(seen.values())))
        yield "## Faults"
        yield _table(("", *agents), [(fault, *row.values()) for fault, row in seen.items()])
        yield "\n".join(f"- {agent}: {faults.SETTINGS[agent]}." for agent in agents)
        yield faults.CAVEAT
    for part in ("checkpoint", "fold", "tui"):
        if part in results:
            yield f"## bench/{part}.py\n\n```json\n{json.dumps(results[part], indent=2)}\n```"
    yield "## Conditions"
    conditions = results["conditions"]
    labels = ("Part", *next(iter(conditions.values())))
    yield _table(labels, [(part, *facts.values()) for part, facts in conditions.items()])


def _input_row(name: str, counts: Mapping[str, Mapping[str, int]]) -> list[object]:
    row: list[object] = [name, counts[name]["calls"]]
    for kind in ("total", "new", "new_warm"):
        size, peer = counts[name][kind], counts.get("opencode")
        row.append(f"{size:,} ({size / peer[kind]:.2f}×)" if peer else f"{size:,}")
    return row


def _plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 10), layout="constrained")
    launch, memory, turn, growth, total, new = figure.subplots(3, 2).flat

    def bars(axes: Any, title: str, values: Mapping[str, Sequence[float]]) -> None:
        middles = [statistics.median(each) for each in values.values()]
        colours = ["#1f77b4" if name.startswith("skein") else "#aaaaaa" for name in values]
        axes.barh(list(values), middles, color=colours)
        for row, (each, middle) in enumerate(zip(values.values(), middles, strict=True)):
            axes.hlines(row, min(each), max(each), color="black")
            axes.text(max(each), row, f" {_figure(middle)}", va="center")
        axes.set(title=title, xlim=(0, 1.2 * max(map(max, values.values()))))
        axes.invert_yaxis()

    for axes, name in ((launch, "launch_s"), (turn, "turn_200_ms"), (memory, "memory_mib")):
        rounds = {agent: [run[name] for run in runs] for agent, runs in results["turns"].items()}
        bars(axes, FIGURES[name], rounds)
    for axes, kind in ((total, "total"), (new, "new")):
        sizes = {name: [count[kind] / 1000] for name, count in results["input"]["60"].items()}
        bars(axes, f"{kind.title()} input, 60 turns, 1,000 characters", sizes)
    run, ends = results["growth"], range(turns.STRETCH, turns.LONG + 1, turns.STRETCH)
    megabytes = [run[f"request_{end}_kb"] / 1000 for end in ends]
    growth.plot(megabytes, [run[f"turn_{end}_ms"] for end in ends], ".")
    growth.set(title="A turn of Skein over 2,000 turns, ms", xlabel="Request, MB", ylim=0)
    figure.savefig(path, dpi=100)


def _table(head: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = (" ".join(str(cell).split()).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(texts)} |".replace("<", "&lt;")

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)])


def _spread(values: Sequence[float]) -> str:
    middle = _figure(statistics.median(values))
    return f"{middle} ({_figure(min(values))}–{_figure(max(values))})" if values[1:] else middle


def _figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _met(target: Target) -> str:
    return "yes" if target.met else "**no**"


def _round(number: str) -> float:
    return round(float(number), 4)
