import json

from bench import fix, report
from bench.script import Move


def body(*texts, tools=("read",)):
    messages = [{"role": "user", "content": text} for text in texts]
    return json.dumps({"messages": messages, "tools": tools}).encode()


def test_new_input_is_what_no_earlier_request_began_with():
    first = fix.count([body("a")])
    assert first["new"] == first["total"]
    assert fix.count([body("a"), body("a")])["new"] == first["new"]
    grown = fix.count([body("a"), body("a", "é")])
    assert grown["new"] - first["new"] == len(',{"role":"user","content":"é"}]}')
    detour = [body("a", "b"), body("c")]
    assert fix.count([*detour, body("a", "b")])["new"] == fix.count(detour)["new"]


def test_other_tools_lose_the_cache_for_every_message():
    long = "x" * 1000
    assert fix.count([body(long), body(long, tools=["edit"])])["new"] > 2000


def test_a_layout_moves_the_boundaries_and_not_the_work():
    for turns in fix.LENGTHS:
        one, two, three = (
            [step for step in fix.steps(turns, layout) if not isinstance(step, Move)]
            for layout in ("one state", "two states", "three states")
        )
        assert one == two == three
        assert len(one) == turns


def test_the_scripted_fix_drives_skein_to_verified():
    ran = fix.run("skein", 10)
    assert "Outcome  verified" in ran.output
    assert any(b"FAILED (failures=1)" in call.body for call in ran.calls)


def test_a_missed_target_is_reported_as_missed(tmp_path):
    def rounds(*seconds):
        return [dict.fromkeys(report.FIGURES, 1.0) | {"launch_s": each} for each in seconds]

    runs = {"skein": rounds(1, 1, 9), "pi": rounds(4, 5, 9)}
    report.write({"turns": runs, "conditions": {"turns": {"Machine": "any"}}}, tmp_path)
    page = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "| Launch, direct | 0.25 (0.20–1.00) | × pi | 0.5 | yes |" in page
    assert "| Turn 200, direct | 1.00 (1.00–1.00) | × pi | 0.5 | **no** |" in page
