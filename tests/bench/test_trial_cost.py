import pytest

from bench import report, side_copy


def page(measured, folder):
    report.write({"side_copy": measured, "conditions": {"side_copy": {"Machine": "any"}}}, folder)
    return (folder / "README.md").read_text(encoding="utf-8")


def test_both_targets_of_a_trial_are_reported(tmp_path):
    measured = side_copy.measure(files=2, module_files=1, rounds=1)
    if "not_measured" in measured:
        pytest.skip(measured["not_measured"])
    text = page(measured, tmp_path)
    assert "| What a trial adds" in text and "| Trials among ten times the files" in text


def test_a_machine_without_overlays_gives_the_cause_and_meets_no_target(tmp_path, monkeypatch):
    monkeypatch.setattr("skein_runtime.shell.sandbox.problem", lambda *_: "It needs bubblewrap.")
    text = page(side_copy.measure(files=2, module_files=1, rounds=1), tmp_path)
    assert "It needs bubblewrap." in text and "| yes |" not in text
