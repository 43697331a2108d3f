import json

import pytest

from bench import conversation, day, peers, project, report, script, trial, turns, writing
from bench.apis import Reply
from bench.conversation import Meter, Model

FILES = project.files()


def body(*texts, tools=("read",)):
    messages = [{"role": "user", "content": text} for text in texts]
    return json.dumps({"messages": messages, "tools": tools}).encode()


def count(*bodies):
    meter = Meter()
    for each in bodies:
        meter.add(each)
    return meter.counts()


def asked(reply):
    return [(call.tool, json.loads(call.arguments).get("path")) for call in reply.calls]


def test_uncached_input_is_what_no_earlier_request_began_with():
    first = count(body("a"))
    assert first["uncached"] == first["input"] == first["priced"]
    grown = count(body("a"), body("a", "é"))
    assert grown["uncached"] - first["uncached"] == len(',{"role":"user","content":"é"}')
    assert grown["priced"] == grown["uncached"] + first["input"] // 10
    assert grown["rewrites"] == 0
    detour = [body("a", "b"), body("c"), body("a")]
    back = count(*detour, body("a", "b"))
    assert (back["uncached"], back["rewrites"]) == (count(*detour)["uncached"], 2)


def test_other_tools_lose_the_cache_for_every_message():
    long = "x" * 1000
    assert count(body(long), body(long, tools=["edit"]))["uncached"] > 2000


def test_a_file_is_known_by_its_first_and_last_line():
    ends = [(lines[0], lines[-1]) for text in FILES.values() if (lines := text.splitlines())]
    for first, last in ends:
        assert sum(first in text or last in text for text in FILES.values()) == 1


def test_the_model_reads_again_only_the_files_that_left_the_request():
    source, tests = "depot/tariffs/limits.py", "tests/test_tariffs.py"
    model = Model("pi", FILES)
    model.begin(day.change("tariffs"))
    summary = f"We read {source}: {FILES[source][:200]}"
    assert asked(model(body(summary, FILES[tests]), True)) == [("read", source)]
    edits = asked(model(body(FILES[source], FILES[tests]), True))
    assert edits[:2] == [("edit", source), ("edit", tests)] and model.rereads == 1


def test_the_model_skips_a_reading_that_it_can_still_see():
    model = Model("pi", FILES)
    model.begin(day.prose("tariffs"))
    assert asked(model(body(FILES["docs/tariffs.md"]), True)) == [("edit", "docs/tariffs.md")]


def test_a_request_for_a_summary_gets_one_and_takes_no_turn():
    model = Model("pi", FILES)
    for message in day.MESSAGES:
        model.begin(message)
    assert len(model(body("Write a summary.", tools=()), False).text) == conversation.SUMMARY
    assert [call.tool for call in model(body("Commit this."), True).calls] == ["bash"]


def test_strict_mode_adds_protocol_and_no_work():
    def work(agent, message):
        steps = (step for turn in script.turns(agent, message) for step in turn.steps)
        return [step for step in steps if not isinstance(step, script.ToolCall)]

    assert all(work("skein-strict", message) == work("pi", message) for message in day.MESSAGES)
    assert len(day.MESSAGES) % conversation.STAGE == 0  # or the last totals would not be kept


@pytest.mark.parametrize(("agent", "calls"), [("skein", 3), ("skein-strict", 7)])
def test_the_script_drives_skein_to_verified(agent, calls):
    ((ran, counts),) = conversation.converse(agent, [day.change("tariffs")])
    assert "Proved: " in ran.output or "Tests pass: " in ran.output
    assert (counts["calls"], counts["rereads"]) == (calls, 1)


@pytest.mark.parametrize("provider", peers.PI_APIS)
def test_the_mock_speaks_each_hosted_providers_api(provider):
    with trial.workspace({}) as root:
        replies = script.replies("skein", "Add.", [script.Shell("expr 4200 + 42")], "Added.")
        ran = trial.run("skein", "Add.", replies, root, provider=provider)
    assert ran.exit_code == 0 and "Added." in ran.output
    assert len(ran.calls) == 2 and b"4242" in ran.calls[1].body


@pytest.mark.parametrize("finish", [None, "length"])
def test_the_mock_can_cut_off_a_call_of_the_responses_api(finish):
    cut = Reply("", (script.ToolCall("bash", '{"command": "touch half'),), finish)
    rest = script.replies("skein", "Go.", [script.Shell("touch next")], "Done.")
    with trial.workspace({}) as root:
        ran = trial.run("skein", "Go.", [cut, *rest], root, provider="openai")
        assert [path.name for path in root.glob("[!.]*")] == ["next"]
    assert ran.exit_code == 0


def test_a_peer_that_lost_its_program_says_how_to_get_it_back(tmp_path, monkeypatch):
    monkeypatch.setattr(peers, "CACHE", tmp_path)
    folder = tmp_path / f"codex-{peers.VERSIONS['codex']}"
    folder.mkdir()
    (folder / "installed").touch()
    with pytest.raises(FileNotFoundError, match=f"Delete {folder} to install it again"):
        peers.install("codex")


def test_reading_turns_take_no_snapshot_and_writing_turns_do():
    def is_stored(root):
        """Whether any of Skein's git stores holds the file that neither kind of turn touches."""
        stores = (folder.parent for folder in root.with_name("home").rglob("objects"))
        look_up = "git --git-dir {} cat-file -e $(git hash-object untouched)"
        return any(trial.succeeds(look_up.format(store), root) for store in stores)

    with trial.workspace({"one": "", "two": ""}) as root:
        (root / "untouched").write_text("Only a snapshot reads this.")
        turns.run("skein", 2, root)
        assert not is_stored(root)
        figures = writing.run("skein", root, ["one", "two"])
        assert is_stored(root)
        assert (root / "one").read_text() == (root / "two").read_text() == "pass\n"
    assert figures.keys() == report.WRITING_FIGURES.keys()


def test_a_writing_turn_is_held_to_pi_among_few_files_and_to_git_among_many(tmp_path):
    def size(ours, pi, git):
        agents = {"skein": ours, "pi": pi}
        runs = {agent: [{"first_write_s": 9, "turn_ms": ms}] for agent, ms in agents.items()}
        return runs | {writing.GIT_STATUS: [{"turn_ms": git}]}

    sizes = {"1000": size(40, 10, 20), "50000": size(200, 10, 100)}
    report.write({"writing": sizes, "conditions": {"writing": {"Machine": "any"}}}, tmp_path)
    page = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "| A writing turn among 1,000 files | 4.00 | × pi | 3 | **no** |" in page
    assert "| A writing turn among 50,000 files | 2.00 | × `git status` | 3 | yes |" in page
    assert "| Launch to the end of the first turn, s | 9.00 | 9.00 | |" in page.replace("  ", " ")


def test_a_missed_target_is_reported_as_missed(tmp_path):
    def rounds(*seconds):
        return [dict.fromkeys(report.FIGURES, 1.0) | {"launch_s": each} for each in seconds]

    def stages(**last):
        counts = dict.fromkeys(report.COUNTS, 100)
        return {"12": counts, "24": counts | last}

    runs = {"skein": rounds(1, 1, 9), "pi": rounds(4, 5, 9)}
    results = {"turns": runs, "providers": {"openai": runs}}
    results["conversation"] = {"skein": stages(priced=50, uncached=130), "pi": stages()}
    report.write(results | {"conditions": {"turns": {"Machine": "any"}}}, tmp_path)
    page = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "| Launch | 0.25 (0.20–1.00) | × pi | 0.5 | yes |" in page
    assert "| A reading turn | 1.00 (1.00–1.00) | × pi | 0.5 | **no** |" in page
    assert "| Launch, openai | 0.25 (0.20–1.00) | × pi | 0.5 | yes |" in page
    assert "| Conversation: uncached input | 1.30 | × pi | 1.2 | **no** |" in page
    assert "| Conversation: priced input | 0.50 | × pi | 0.7 | yes |" in page
