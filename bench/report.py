"""From the stored measurements to ratios with their targets, a Markdown page and a plot."""

import json
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import asdict, frozen

from bench import conversation, faults, turns, writing

Results = Mapping[str, Any]  # by part, as results.json holds them
Rounds = Mapping[str, Sequence[turns.Figures]]  # by agent
FIGURES = {
    "launch_s": "Launch to first request, s",
    "first_request_bytes": "First request with tools, bytes",
    "turn_20_ms": "Reply to next request, turns 1–20, ms",
    "turn_200_ms": "Reply to next request, turns 181–200, ms",
    "memory_mib": "Peak memory of the process tree, MiB",
    "request_200_kb": "Request at turns 181–200, kB",
}
WRITING_FIGURES = {
    "first_write_s": "Launch to the end of the first turn, s",
    "turn_ms": "A later turn, ms",
}
COUNTS = {
    "calls": "Model calls",
    "input": "All input",
    "uncached": "Uncached input",
    "priced": "Priced input",
    "rereads": "Calls that read files again",
    "rewrites": "Rewrites",
    "largest": "Largest request",
}
COMPARED = ("calls", "input", "uncached", "priced")

# The last value of each row is the target: the most that the figure may be.
CONVERSATION_TARGETS = (("calls", 1.1), ("uncached", 1.2), ("priced", 0.7))
TIMED_TARGETS = (
    ("Launch", "launch_s", "skein", "pi", 0.5),
    ("A reading turn", "turn_200_ms", "skein", "pi", 0.5),
    ("Peak memory", "memory_mib", "skein", "pi", 0.2),
    ("Launch, LiteLLM", "launch_s", "skein-litellm", "mini-swe-agent", 1.1),
    ("A reading turn, LiteLLM", "turn_200_ms", "skein-litellm", "mini-swe-agent", 1.1),
)
WRITING_TARGETS = ((1_000, "pi", 3), (50_000, writing.GIT_STATUS, 3))
PROVIDER_TARGETS = (("Launch", "launch_s", 0.5), ("Peak memory", "memory_mib", 0.25))
FIRST_REQUEST_BYTES = 9_000
FLOOD_MIB = 30
LINEAR = 12  # times as long for ten times the work, which leaves some room for noise
STORED_RATIOS = (
    ("First request among 50,000 files", "× among 50", "checkpoint", "first_request_ratio", 2),
    ("An unchanged checkpoint", "× `git status`", "checkpoint", "ratio", 2),
    ("The same in a new session", "× `git status`", "checkpoint", "new_session_ratio", 2),
    ("What a trial adds, with 5,000 files", "s", "side_copy", "trial_s", 1),
    ("Trials among ten times the files", "× as long", "side_copy", "growth", 10),
    ("Loading a journal", "× `json.loads`", "fold", "ratio", 2),
    ("Loading ten times the records", "× as long", "fold", "growth", LINEAR),
    ("Blame among ten times the sessions", "× as long", "blame", "growth", LINEAR),
    ("Reading output with 200 secrets", "× with none", "masking", "ratio", 2),
    ("First paint of the TUI", "× pi", "tui", "first_paint_ratio", 0.4),
    ("A keystroke with 5,000 turns loaded", "× an empty session", "tui", "keystroke_ratio", 1.5),
    ("The review screen on 500 changed files", "× on five", "tui", "review_ratio", 2),
    ("Eight attempts", "× as long as one", "attempts", "ratio", 1.5),
    ("Peak memory of eight attempts", "× one pi", "attempts", "memory_ratio", 3),
)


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
    totals = _totals(results)
    if {"skein", "pi"} <= totals.keys():
        for count, limit in CONVERSATION_TARGETS:
            ratio = totals["skein"][count] / totals["pi"][count]
            yield Target(f"Conversation: {COUNTS[count].lower()}", "× pi", limit, [ratio])
    runs = results.get("turns", {})
    for name, figure, ours, peer, limit in TIMED_TARGETS:
        if ratios := _ratios(runs, figure, ours, peer):
            yield Target(name, f"× {peer}", limit, ratios)
    for files, peer, limit in WRITING_TARGETS:
        rounds = results.get("writing", {}).get(str(files), {})
        if ratios := _ratios(rounds, "turn_ms", "skein", peer):
            yield Target(f"A writing turn among {files:,} files", f"× {peer}", limit, ratios)
    for provider, rounds in results.get("providers", {}).items():
        for name, figure, limit in PROVIDER_TARGETS:
            if ratios := _ratios(rounds, figure, "skein", "pi"):
                yield Target(f"{name}, {provider}", "× pi", limit, ratios)
    if "skein" in runs:
        largest = max(run["first_request_bytes"] for run in runs["skein"])
        yield Target("The first request", "bytes", FIRST_REQUEST_BYTES, [largest])
    if run := results.get("growth"):
        slower = run["turn_2000_ms"] / run["turn_200_ms"]
        ratio = slower / (run["request_2000_kb"] / run["request_200_kb"])
        yield Target("Growth of a turn's time, 200 to 2,000", "× the request's", 1, [ratio])
        for work, name in (("replay", "Replaying"), ("export", "Exporting")):
            if f"{work}_200_s" in run:
                ratio = run[f"{work}_2000_s"] / run[f"{work}_200_s"]
                yield Target(f"{name} ten times the turns", "× as long", LINEAR, [ratio])
    if runs := results.get("flood"):
        worst = [max(run.values()) for run in runs]
        yield Target("Memory added by 200 MB of output", "MiB", FLOOD_MIB, worst)
    for name, unit, part, figure, limit in STORED_RATIOS:
        if figure in results.get(part, {}):
            yield Target(name, unit, limit, [results[part][figure]])


def write(results: Results, folder: Path) -> None:
    rows = [
        asdict(target) | {"median": statistics.median(target.values), "met": target.met}
        for target in targets(results)
    ]
    rounded = json.loads(json.dumps({**results, "targets": rows}), parse_float=_round)
    (folder / "results.json").write_text(json.dumps(rounded, indent=1) + "\n", encoding="utf-8")
    (folder / "README.md").write_text("\n\n".join(_page(results)) + "\n", encoding="utf-8")
    if _can_plot(results):
        _plot(results, folder / "plot.png")


def _totals(results: Results) -> dict[str, conversation.Counts]:
    """By agent, at the end of the conversation."""
    agents = results.get("conversation", {})
    return {agent: [*stages.values()][-1] for agent, stages in agents.items()}


def _ratios(runs: Rounds, figure: str, ours: str, peer: str) -> list[float]:
    pairs = zip(runs.get(ours, ()), runs.get(peer, ()), strict=False)
    return [one[figure] / other[figure] for one, other in pairs]


def _page(results: Results) -> Iterator[str]:
    yield "# Benchmark results"
    yield "Written by `python -m bench`. Figures are medians, with the range over the rounds."
    yield _table(
        ("Measure", "Skein", "Unit", "At most", "Met"),
        [(t.name, _spread(t.values), t.unit, f"{t.limit:,}", _met(t)) for t in targets(results)],
    )
    if _can_plot(results):
        yield "![Launch, time per turn, memory and input of each agent](plot.png)"
    if results.get("conversation"):
        yield from _conversation(results)
    if runs := results.get("turns"):
        yield f"## Time and memory\n\n{turns.__doc__}".strip()
        yield _timings("", runs)
        yield turns.METHOD
    if sizes := results.get("writing"):
        yield f"## Commands that write\n\n{writing.__doc__}".strip()
        for files, runs in sizes.items():
            yield _timings(f"{int(files):,} files", runs, WRITING_FIGURES)
    if hosted := results.get("providers"):
        yield f"## Hosted providers\n\n{turns.providers.__doc__}"
        yield from (_timings(provider, runs) for provider, runs in hosted.items())
    if run := results.get("growth"):
        yield "## A long session of Skein"
        rows = {"Request, kB": "request_{}_kb", "A turn, ms": "turn_{}_ms"}
        rows["Replay, s of CPU time"] = "replay_{}_s"
        if "export_200_s" in run:
            rows["HTML export, s of CPU time"] = "export_{}_s"
        lengths = turns.TURNS, turns.LONG
        yield _table(
            ("", *(f"{length:,} turns" for length in lengths)),
            [(name, *(_figure(run[key.format(n)]) for n in lengths)) for name, key in rows.items()],
        )
    if seen := results.get("faults"):
        agents = list(next(iter(seen.values())))
        yield "## Faults"
        yield _table(("", *agents), [(fault, *row.values()) for fault, row in seen.items()])
        yield "\n".join(f"- {agent}: {faults.SETTINGS[agent]}." for agent in agents)
        yield faults.CAVEAT
    for part in ("checkpoint", "side_copy", "fold", "blame", "tui", "attempts", "masking"):
        if part in results:
            yield f"## bench/{part}.py\n\n```json\n{json.dumps(results[part], indent=2)}\n```"
    yield "## Conditions"
    conditions = results["conditions"]
    labels = ("Part", *next(iter(conditions.values())))
    yield _table(labels, [(part, *facts.values()) for part, facts in conditions.items()])


def _conversation(results: Results) -> Iterator[str]:
    def cell(counts: conversation.Counts, pi: conversation.Counts | None, kind: str) -> str:
        ratio = f" ({counts[kind] / pi[kind]:.2f}×)" if pi and kind in COMPARED else ""
        return f"{counts[kind]:,}{ratio}"

    totals, stages = _totals(results), results["conversation"]
    yield f"## A conversation\n\n{conversation.__doc__}\n{conversation.METHOD} Ratios are to pi."
    yield _table(
        ("", *totals),
        [
            (name, *(cell(counts, totals.get("pi"), kind) for counts in totals.values()))
            for kind, name in COUNTS.items()
        ],
    )
    if {"skein", "pi"} <= stages.keys():
        yield "The ratios depend on the length of the conversation. Skein's, along the way:"
        yield _table(
            ("Messages", *(COUNTS[kind] for kind in COMPARED)),
            [
                (number, *(cell(counts, stages["pi"][number], kind) for kind in COMPARED))
                for number, counts in stages["skein"].items()
            ],
        )


def _timings(title: str, runs: Rounds, figures: Mapping[str, str] = FIGURES) -> str:
    def cell(rounds: Sequence[turns.Figures], figure: str) -> str:
        return _spread([run[figure] for run in rounds]) if figure in rounds[0] else ""

    rows = [(name, *(cell(each, key) for each in runs.values())) for key, name in figures.items()]
    return _table((title, *runs), rows)


def _can_plot(results: Results) -> bool:
    return all(map(results.get, ("turns", "growth", "conversation")))


def _plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 10), layout="constrained")
    launch, memory, turn, growth, uncached, priced = figure.subplots(3, 2).flat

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
    for axes, kind in ((uncached, "uncached"), (priced, "priced")):
        sizes = {agent: [counts[kind] / 1000] for agent, counts in _totals(results).items()}
        bars(axes, f"{COUNTS[kind]} of the conversation, 1,000 characters", sizes)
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
