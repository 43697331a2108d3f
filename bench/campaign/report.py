"""A results folder as one page of Markdown."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import asdict

from bench.campaign.results import Charge, Result, Results, Settings
from bench.campaign.trial import ARMS

Z = 1.96  # for 95%
GRADES = ("Solved", 'Said "done"', 'False "done"')
SPENT = ("Turns", "Input", "Cached", "New", "Output", "Cost")
MACHINERY = (
    "**A test of the machinery.** The model is a script that knows the solutions, and its tokens "
    "and prices are made up. These are no solve rates, and the script chose each false claim."
)


def page(results: Results, settings: Settings) -> str:
    trials = results.all()
    agents = sorted({trial.agent for trial in trials})
    counted = {a: [t for t in trials if t.agent == a and not t.broken] for a in agents}
    rates, verdicts, means, states = [], [], [], []
    for agent, own in counted.items():
        broken = sum(t.agent == agent for t in trials) - len(own)
        rates.append([agent, *_grades(own), str(broken)])
        if ARMS[agent].is_skein:
            for verdict in sorted({_verdict(t) for t in own}):
                alike = [t for t in own if _verdict(t) == verdict]
                verdicts.append([agent, *verdict, *_grades(alike)])
        for label, some in (("all", own), ("solved", [t for t in own if t.solved])):
            means += [[agent, label, *_spent(_charges(some), len(some))]] if some else []
        for state in dict.fromkeys(name for t in own for name in t.by_state):
            charges = [charge for t in own for charge in t.by_state.get(state, ())]
            states.append([agent, state, *_spent(charges, 1)])
    left_out = [f"- {t.task}, {t.agent}, {t.repeat}: {t.broken}" for t in trials if t.broken]
    everything = results.charges()
    parts = [
        "# Campaign",
        MACHINERY if settings.scripted else "",
        "\n".join(f"- {name}: {value}" for name, value in asdict(settings).items()),
        "## Rates, with 95% Wilson intervals",
        _table(("Agent", *GRADES, "Broken, not counted"), rates),
        "\n".join(left_out),
        "## By Skein's own verdict",
        _table(("Agent", "Outcome", "Evidence", *GRADES), verdicts),
        "## The mean trial",
        _table(("Agent", "Trials", *SPENT), means),
        "## By state, over all counted trials",
        _table(("Agent", "State", *SPENT), states),
        f"Spent, with broken and unfinished attempts: {_dollars(everything, 1)} "
        f"in {len(everything):,} calls.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def rate(hits: int, trials: int) -> str:
    if not trials:
        return "0/0"
    middle = (hits + Z**2 / 2) / (trials + Z**2)
    half = Z * math.sqrt(hits * (trials - hits) / trials + Z**2 / 4) / (trials + Z**2)
    return f"{hits}/{trials}, {hits / trials:.0%} ({max(0, middle - half):.0%}–{middle + half:.0%})"


def _grades(trials: Sequence[Result]) -> list[str]:
    solved, claims = sum(t.solved for t in trials), [t for t in trials if t.claimed]
    false = sum(not t.solved for t in claims)
    return [rate(solved, len(trials)), str(len(claims)), rate(false, len(trials))]


def _verdict(trial: Result) -> tuple[str, str]:
    return trial.outcome or "(not recorded)", trial.evidence or ""


def _charges(trials: Iterable[Result]) -> list[Charge]:
    return [charge for t in trials for charges in t.by_state.values() for charge in charges]


def _spent(charges: Sequence[Charge], trials: int) -> list[str]:
    total, cached = sum(c.usage.input for c in charges), sum(c.usage.cached for c in charges)
    counts = len(charges), total, cached, total - cached, sum(c.usage.output for c in charges)
    return [*(f"{count / trials:,.0f}" for count in counts), _dollars(charges, trials)]


def _dollars(charges: Sequence[Charge], trials: int) -> str:
    known = [charge.cost for charge in charges if charge.cost is not None]
    return f"${sum(known) / trials:.4f}" + " + unknown" * (len(known) < len(charges))


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
