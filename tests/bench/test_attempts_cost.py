from bench import attempts, report
from tests import calculator


def test_eight_attempts_do_the_work_and_their_target_is_reported(workspace, tmp_path, monkeypatch):
    calculator.need_trials(workspace)
    monkeypatch.setattr(attempts, "FILES", 2)
    measured = attempts.measure(with_pi=False, rounds=1, seconds=0)
    report.write({"attempts": measured, "conditions": {"attempts": {"Machine": "any"}}}, tmp_path)
    page = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "| Eight attempts |" in page and "× one pi" not in page
