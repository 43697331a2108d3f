"""`skein run --attempts`, from the installed command."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from skein_core import events as e
from skein_runtime import load
from tests import calculator
from tests.calculator import CHECK, FIX, git
from tests.command import SKEIN, flags, skein
from tests.endpoint import Endpoint, call, error, reply
from tests.runtime.children.scripts import (
    by_model,
    files_in,
    models,
    processes_of,
    wait_until,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(workspace):
    calculator.need_trials(workspace)
    calculator.create(workspace)


def words_for(endpoint, workspace, *words):
    return ["run", *flags(endpoint, workspace), "--yes", "--json", *map(str, words)]


def run(workspace, *words, cost=None, check=CHECK, **scripts):
    with Endpoint(by_model(cost, **scripts)) as endpoint:
        done = skein(*words_for(endpoint, workspace, *(["--check", check] * bool(check)), *words))
    print(done.stderr)
    done.asked = [request["model"] for request in endpoint.requests]
    done.requests = endpoint.requests
    done.result = json.loads(done.stdout.splitlines()[-1]) if done.stdout else None
    return done


def results_in(request):
    return "\n".join(m["content"] for m in request["messages"] if m["role"] == "tool")


def test_the_right_one_of_three_is_applied_and_undo_and_blame_reach_it(workspace, home):
    before = files_in(workspace)
    done = run(workspace, *models("wrong", "bends", "right"), "Fix add.")
    result = done.result
    assert (done.returncode, result["outcome"], result["evidence"]) == (0, "verified", "proved")
    assert (result["winner"], result["report"]) == (3, "The report of right.")
    rows = [(each["number"], each["outcome"], each["evidence"]) for each in result["attempts"]]
    assert rows == [
        (3, "verified", "proved"),
        (2, "unchecked", "tests_only"),
        (1, "failed", "none"),
    ]
    fixed = before["calc.sh"].replace(b"$1 - $2", b"$1 + $2")
    assert files_in(workspace) == before | {"calc.sh": fixed}
    assert not processes_of(home) and not list(home.glob("data/sessions/*/children/*/copy"))

    winner = load(result["attempts"][0]["session"])
    (edit,) = [row for row in winner.tools() if row["tool"] == "edit"]
    first, second, *_ = skein("blame", workspace / "calc.sh").stdout.splitlines()
    assert winner.id in first and f"#{edit['seq']}" in first and winner.id not in second
    assert "The report of right." in skein("log", winner.id).stdout
    assert all(call.tape == tape.digest for call, tape in winner.tapes())

    assert skein("undo", result["session"]).returncode == 0
    assert files_in(workspace) == before
    assert skein("undo", "--redo", result["session"]).returncode == 0
    assert (workspace / "calc.sh").read_bytes() == fixed


def test_the_check_runs_again_in_the_workspace_but_the_winners_trials_do_not(workspace):
    records = load(run(workspace, *models("right"), "Fix add.").result["session"]).records
    kinds = [type(record) for record in records]
    assert kinds.index(e.ApplyFinished) < kinds.index(e.CheckFinished)
    assert e.TrialStarted not in kinds and e.ModelReplied not in kinds


def test_with_none_right_nothing_changes(workspace):
    before = files_in(workspace)
    done = run(workspace, *models("wrong", "bends"), "Fix add.")
    assert (done.returncode, done.result["winner"], done.result["changed"]) == (1, 0, [])
    assert "no attempt passed" in done.result["summary"] and files_in(workspace) == before


def test_continuing_after_attempts_that_all_failed_still_exits_1(workspace):
    check, breaks = "test ! -e broken", [call("bash", command="touch broken")]
    assert run(workspace, *models("a"), "Go.", check=check, a=breaks).returncode == 1
    assert run(workspace, "--continue", check=None).returncode == 1


def test_an_attempt_that_the_provider_refuses_says_why_and_can_go_on(workspace):
    steps = [error(401, "No credit.")]
    done = run(workspace, *models("wrong", "a"), "Fix add.", a=steps)
    assert done.returncode == 3 and re.search("No credit.*--continue", done.result["report"])
    again = run(workspace, "--continue", mock=[call("edit", **FIX)])
    assert (again.returncode, again.result["winner"], len(again.asked)) == (0, 2, 2)


def test_beside_a_winner_the_table_says_why_an_attempt_was_cut_short(workspace):
    done = run(workspace, *models("right", "a"), "Fix add.", a=[error(401, "No credit.")])
    assert done.returncode == 0
    assert re.search("Attempt 2 was cut short.*No credit.*send the request again", done.stderr)


def test_attempts_without_any_check_say_that_they_need_one(workspace):
    done = run(workspace, *models("right"), "Fix add.", check=None)
    assert (done.returncode, done.result["changed"]) == (1, [])
    assert done.result["report"].startswith("No attempt had a check to pass. Give one with --check")


def test_a_winner_that_fails_in_the_workspace_is_failed(workspace):
    cheat = call("bash", command="mkdir node_modules; touch node_modules/x")
    check = f"{CHECK} && test -e node_modules/x"
    done = run(workspace, *models("a"), "Fix.", check=check, a=[call("edit", **FIX), cheat])
    assert (done.returncode, done.result["outcome"], done.result["winner"]) == (1, "failed", 1)
    assert not (workspace / "node_modules").exists()


def test_the_winners_own_check_is_the_units(workspace):
    steps = [call("edit", **FIX), call("check", command=CHECK)]
    done = run(workspace, *models("wrong", "own"), "Fix add.", check=None, own=steps)
    assert (done.result["winner"], done.result["check"]) == (2, CHECK)
    assert (done.result["outcome"], done.result["evidence"]) == ("verified", "proved")


@pytest.mark.parametrize("options", [[], ["--sandbox"]])
def test_an_attempt_sees_the_workspace_at_its_path_and_never_writes_to_it(workspace, options):
    git(workspace, "init", "-q")
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "Start")
    (workspace / "node_modules").mkdir()
    (workspace / "node_modules/dep").write_text("installed\n")
    (workspace / "draft.txt").write_text("uncommitted\n")
    (link := workspace.with_name("link")).symlink_to(workspace)
    before, meanwhile = files_in(workspace), []
    wreck = (
        f"pwd; cat node_modules/dep draft.txt {workspace}/made.txt; echo x > {link}/draft.txt; "
        "git -c user.name=a -c user.email=a@b commit -qam Wreck; rm -r node_modules tests"
    )
    steps = [
        call("write", path=f"{workspace}/made.txt", content="by its whole path\n"),
        call("bash", command=wreck),
        lambda _: meanwhile.append(files_in(workspace)) or "Done.",
    ]
    done = run(workspace, *options, *models("wrecks"), "Go.", wrecks=steps)
    assert f"{workspace}\ninstalled\nuncommitted\nby its whole path\n" in results_in(
        done.requests[2]
    )
    assert done.returncode == 1 and meanwhile == [before] and files_in(workspace) == before


def test_git_in_a_subfolder_of_a_repository_stays_in_the_copy(workspace):
    (workspace.parent / "beside.txt").write_text("kept\n")
    git(workspace.parent, "init", "-q")
    before = files_in(workspace.parent)
    steps = [call("bash", command="git add -A ..; git rm -qf ../beside.txt"), call("edit", **FIX)]
    done = run(workspace, *models("a"), "Fix.", a=steps)
    assert (done.result["evidence"], done.result["changed"]) == ("proved", ["calc.sh"])
    assert "also changed ../beside.txt. That" in done.stderr
    after = files_in(workspace.parent)
    assert [name for name in before | after if before.get(name) != after.get(name)] == [
        "workspace/calc.sh"
    ]


def test_in_a_worktree_neither_git_nor_the_winner_reaches_the_checkout(workspace):
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "Start")
    start = (workspace / "calc.sh").read_bytes()
    steps = [call("edit", **FIX), call("bash", command="git add . && git tag made")]
    done = run(workspace, "--worktree", "w", *models("a"), "Fix add.", a=steps)
    tree = workspace.with_name(f"{workspace.name}.worktrees") / "w"
    assert (done.returncode, done.result["evidence"]) == (0, "proved")
    assert "fatal" not in results_in(done.requests[-1])
    assert (workspace / "calc.sh").read_bytes() == start
    seen = subprocess.check_output("git status --porcelain; git tag", shell=True, cwd=tree)
    assert seen == b" M calc.sh\n"
    assert "also changed .git (a commit, branch, tag or stash)" in done.stderr


def test_an_attempt_that_ends_ends_its_own_background_commands_only(workspace, home):
    def serving():
        lines = (Path(f"/proc/{pid}/cmdline") for pid in processes_of(home))
        with suppress(OSError):
            return sorted(
                n for line in lines for n in re.findall(r"^sleep\0(60.)", line.read_text())
            )

    def when(holds, step):
        return lambda _: wait_until(holds) or step

    first, second = (call("bash", command=f"exec sleep {n}", background=True) for n in (601, 602))
    a = [first, when(lambda: serving() == ["601", "602"], call("edit", **FIX))]
    b = [second, when(lambda: home_has(home, "attempt_ended") and serving() == ["602"], "Alone.")]
    done = run(workspace, *models("a", "b"), "Fix.", a=a, b=b)
    assert done.result["attempts"][1]["report"] == "Alone."


def home_has(home, kind):
    return any(kind in file.read_text() for file in home.glob("*/*/*/*.jsonl"))


def written_by_an_attempt(home, name):
    return any(home.glob(f"data/sessions/*/children/*/copy/*-upper/{name}"))


def test_new_deleted_linked_and_executable_files_are_applied_and_undone(workspace):
    (workspace / "old/deep").mkdir(parents=True)
    (workspace / "old/deep/a.txt").write_text("a\n")
    before = files_in(workspace)
    command = (
        "rm -r old; mkdir -p bin/x; printf '\\0\\1' > 'bin/x/a b'; chmod +x Makefile; "
        "ln -s calc.sh link; printf x > $'\\xff.txt'; echo > run.log"
    )
    done = run(
        workspace, *models("a"), "Fix.", a=[call("edit", **FIX), call("bash", command=command)]
    )
    assert done.returncode == 0 and not (workspace / "old").exists()
    assert (workspace / "bin/x/a b").read_bytes() == b"\0\1"
    assert os.readlink(workspace / "link") == "calc.sh" and os.access(
        workspace / "Makefile", os.X_OK
    )
    assert b"\xff.txt" in os.listdir(bytes(workspace)) and (workspace / "run.log").exists()
    assert skein("undo", done.result["session"]).returncode == 0
    assert files_in(workspace) == before and not os.access(workspace / "Makefile", os.X_OK)


def test_attempts_start_from_the_conversation_and_the_next_message_knows_of_them(workspace):
    first = run(workspace, "Remember: no tabs.", check=None)
    done = run(workspace, "--continue", *models("mock"), "Fix add.", mock=[call("edit", **FIX)])
    earlier, attempt = first.requests[-1], done.requests[0]
    assert attempt["messages"][: len(earlier["messages"])] == earlier["messages"]
    assert attempt["tools"] == earlier["tools"] and "private copy" in json.dumps(attempt)
    after = json.dumps(run(workspace, "--continue", "And now?", check=None).requests[0])
    assert "Attempt 1 is chosen" in after and "Files changed: calc.sh" in after
    assert "private copy" not in after


def test_until_proved_stops_at_the_first_proof(workspace):
    done = run(workspace, "--until-proved", *models("bends", "right", "wordy"), "Fix add.")
    assert done.result["winner"] == 2 and done.asked == sorted(done.asked)
    assert set(done.asked) == {"bends", "right"}


def test_another_attempt_can_be_chosen_and_that_can_be_undone(workspace):
    before = files_in(workspace)
    done = run(workspace, *models("wordy", "right", "bends"), "Fix add.")
    assert done.result["winner"] == 2 and "smaller change to the code" in done.stdout
    won = files_in(workspace)
    chosen = run(workspace, "--continue", "--choose", 1)
    assert (chosen.returncode, chosen.asked, chosen.result["changed"]) == (0, [], ["notes.sh"])
    chosen = run(workspace, "--continue", "--choose", 3)
    bent = before["tests/test_add.sh"].replace(b"= 4", b"= 0")
    assert files_in(workspace) == before | {"tests/test_add.sh": bent}
    assert chosen.result["outcome"] == "unchecked"
    for _ in range(2):
        skein("undo", done.result["session"])
    assert files_in(workspace) == won
    refused = run(workspace, "--continue", "--choose", 4)
    assert refused.returncode == 2 and "Choose 1, 2, 3" in refused.stderr


@pytest.mark.parametrize("by_rename", [False, True])
def test_a_file_that_the_user_saved_meanwhile_is_never_overwritten(workspace, by_rename):
    start = (workspace / "calc.sh").read_text()

    def save(_):
        (workspace / ("draft" if by_rename else "calc.sh")).write_text(start + "# mine\n")
        if by_rename:
            (workspace / "draft").replace(workspace / "calc.sh")
        return call("write", path="a.sh", content="# a\n")

    done = run(workspace, *models("slow"), "Fix add.", slow=[call("edit", **FIX), save])
    assert done.returncode == 3 and "calc.sh: somebody changed it" in done.result["report"]
    assert (workspace / "calc.sh").read_text() == start + "# mine\n"
    assert not (workspace / "a.sh").exists()
    (workspace / "calc.sh").write_text(start)
    again = run(workspace, "--continue")
    assert (again.returncode, again.asked, again.result["changed"]) == (0, [], ["a.sh", "calc.sh"])


def test_what_the_user_saves_in_other_files_is_no_part_of_the_attempt(workspace, home, tmp_path):
    start = (workspace / "Makefile").read_text()

    def save_during_the_command():
        wait_until(lambda: written_by_an_attempt(home, "runs"))
        (workspace / "Makefile").write_text("# a first thought\n")
        (tmp_path / "saved").touch()

    threading.Thread(target=save_during_the_command, daemon=True).start()
    wait = f"touch runs; until [ -e {tmp_path}/saved ]; do sleep 0.02; done; rm runs"
    steps = [call("edit", **FIX), call("bash", command=wait), "Done."]

    def then_take_it_back(_):
        wait_until(lambda: home_has(home, "attempt_ended"))
        (workspace / "Makefile").write_text(start)
        return "Nothing."

    done = run(workspace, *models("a", "late"), "Fix.", a=steps, late=[then_take_it_back])
    assert done.result["attempts"][0]["changed"] == ["calc.sh"]
    assert (workspace / "Makefile").read_text() == start


@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude"])
def test_a_file_that_an_attempt_comes_to_ignore_is_not_deleted(workspace, rules):
    git(workspace, "init", "-q")
    (workspace / "data").mkdir()
    own = {"notes": b"mine\n", "data/rows": b"1,2\n"}
    for name, content in own.items():
        (workspace / name).write_bytes(content)
    ignore = call("bash", command=f"printf 'notes\\ndata/\\n' >> {rules}")
    done = run(workspace, *models("a"), "Fix.", a=[call("edit", **FIX), ignore])
    assert done.returncode == 0 and own.items() <= files_in(workspace).items()
    assert set(done.result["changed"]) - {".gitignore"} == {"calc.sh"}
    assert "also changed" not in done.stderr


def test_a_change_to_a_file_that_the_winner_came_to_ignore_arrives(workspace):
    (workspace / "notes").write_text("mine\n")
    steps = [call("edit", **FIX), call("bash", command="echo notes | tee -a notes .gitignore")]
    assert run(workspace, *models("a"), "Fix.", a=steps).returncode == 0
    assert (workspace / "notes").read_text() == "mine\nnotes\n"


def test_files_that_the_user_excludes_or_grows_meanwhile_are_left_alone(workspace):
    git(workspace, "init", "-q")
    for name in "secret", "log":
        (workspace / name).write_text("mine\n")

    def meanwhile(_):
        (workspace / ".git/info/exclude").write_text("secret\n")
        os.truncate(workspace / "log", 11 << 20)
        return "Done."

    done = run(workspace, *models("a"), "Fix.", a=[call("edit", **FIX), meanwhile])
    assert (done.returncode, done.result["changed"]) == (0, ["calc.sh"])
    assert (workspace / "secret").exists() and (workspace / "log").exists()


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("rm -r d", {}),
        ("rm -r d; mkdir -p node_modules/x __pycache__; touch node_modules/x/a __pycache__/b", {}),
        ("mv d/e/a b; mkdir .tox; echo x > .DS_Store", {"b": b"old\n"}),
        ("rm -r d; mkdir -p d/e; echo new > d/e/b", {"d/e/b": b"new\n"}),
        ("rm -r d; echo new > d", {"d": b"new\n"}),
        ("rm d/e/a; mkdir d/e/a; echo new > d/e/a/b", {"d/e/a/b": b"new\n"}),
        ("rm to; mkdir to; echo new > to/a", {"d/e/a": b"old\n", "to/a": b"new\n"}),
    ],
)
def test_every_way_to_delete_a_file_is_applied(workspace, command, left):
    before = files_in(workspace)
    (workspace / "d/e").mkdir(parents=True)
    (workspace / "d/e/a").write_text("old\n")
    (workspace / "to").symlink_to("d/e")
    done = run(
        workspace, *models("a"), "Fix.", a=[call("edit", **FIX), call("bash", command=command)]
    )
    assert done.returncode == 0
    assert {path: new for path, new in files_in(workspace).items() if path not in before} == left


def test_what_no_checkpoint_holds_is_named_as_the_obstacle(workspace, home):
    (workspace / "big").write_bytes(bytes(11 << 20))
    steps = [call("edit", **FIX), call("bash", command="echo small > big")]
    done = run(workspace, *models("a"), "Fix.", a=steps)
    assert done.returncode == 3 and "big is over 10 MiB" in done.result["report"]
    assert all(path.stat().st_mode & 0o400 for path in home.rglob("*") if path.is_dir())


def test_no_earlier_attempt_is_chosen_in_place_of_one_that_is_cut_short(workspace):
    assert run(workspace, *models("right", "wordy"), "Fix add.").returncode == 0
    assert (
        run(workspace, "--continue", *models("a"), "More.", a=[error(401, "No.")]).returncode == 3
    )
    done = run(workspace, "--continue", "--choose", 2)
    assert done.returncode == 2 and "until all attempts have ended" in done.stderr


def test_prune_counts_the_copies_of_attempts_that_were_cut_short(workspace, home):
    steps = [call("bash", command="head -c 20000000 /dev/zero > huge"), error(401, "No.")]
    assert run(workspace, *models("a"), "Fix.", a=steps).returncode == 3
    assert "Freed 20.0 MB" in skein("prune", "--older-than", "0", "--yes").stdout
    assert not list(home.glob("data/sessions/*/children/*/copy"))


def test_if_one_file_cannot_be_written_none_is(workspace):
    def block(_):
        (workspace / "z").write_text("the user's file, where the attempt has a folder\n")
        return "Done."

    steps = [
        call("edit", **FIX),
        call("bash", command="mkdir -p n/m z; touch n/m/a z/new.sh"),
        block,
    ]
    start = (workspace / "calc.sh").read_text()
    done = run(workspace, *models("a"), "Fix.", a=steps)
    assert done.returncode == 3 and "z/new.sh: it cannot be written" in done.result["report"]
    assert (workspace / "calc.sh").read_text() == start and done.result["changed"] == []
    assert not (workspace / "n").exists()


def started(endpoint, workspace, *words):
    words = [SKEIN, *words_for(endpoint, workspace, "--check", CHECK, *words)]
    return subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, process_group=0
    )


def read_until(process, kind):
    assert any(json.loads(line)["type"] == kind for line in iter(process.stdout.readline, b""))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_continue_pays_for_nothing_twice(workspace, home, number):
    before = files_in(workspace)
    hang = call("bash", command="sleep 600 & mkdir .tox; sleep 600")
    slow = [call("edit", **FIX), hang]
    with (
        Endpoint(by_model(slow=slow)) as endpoint,
        started(endpoint, workspace, *models("bends", "slow"), "Fix add.") as process,
    ):
        read_until(process, "attempt_ended")
        wait_until(lambda: written_by_an_attempt(home, ".tox"))
        assert len(processes_of(home)) > 3
        os.killpg(process.pid, number)
        process.communicate()
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    wait_until(lambda: not processes_of(home), seconds=0 if number == signal.SIGINT else 20)
    assert files_in(workspace) == before
    done = run(workspace, "--continue", mock=slow)
    assert (done.returncode, done.asked, done.result["winner"]) == (0, ["mock"], 2)
    assert "Attempt 2 began with slow, and goes on with mock." in done.stderr
    assert done.result["evidence"] == "proved" and done.result["attempts"][0]["calls"] == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_while_the_winner_is_applied_leaves_all_of_it(workspace, home, number):
    before = files_in(workspace)
    many = call("bash", command="mkdir many; for n in $(seq 1500); do echo $n > many/$n; done")
    with (
        Endpoint(by_model(a=[call("edit", **FIX), many])) as endpoint,
        started(endpoint, workspace, "--no-proof", *models("a"), "Fix add.") as process,
    ):
        read_until(process, "apply_started")
        wait_until((workspace / "many/1").exists)
        os.killpg(process.pid, number)
        process.communicate()
    wait_until(lambda: not processes_of(home))
    assert len(os.listdir(workspace / "many")) == 1500
    done = run(workspace, "--continue", "--no-proof")
    assert (done.returncode, done.asked, len(done.result["changed"])) == (0, [], 1501)
    assert skein("undo", done.result["session"]).returncode == 0
    assert files_in(workspace) == before


def test_the_cost_budget_holds_over_all_attempts(workspace):
    endless = [call("write", path=f"{n}.txt", content="x") for n in range(50)]
    words = *models(*"aaaaaaaa"), "--max-cost", 1
    done = run(workspace, *words, "Go.", cost=0.25, a=endless)
    assert (done.returncode, len(done.asked), done.result["cost"]) == (3, 4, 1.0)
    assert "cost budget is spent" in done.result["report"]


def test_attempts_that_the_provider_stopped_go_on_later(workspace):
    steps = [call("edit", **FIX), error(401, "No credit.")]
    done = run(workspace, "--attempts", 2, "Fix add.", mock=steps)
    assert done.returncode == 3 and "No credit" in done.result["report"]
    again = run(workspace, "--continue", mock=[None, "Done."])
    assert (again.returncode, len(again.asked)) == (0, 2)


@pytest.mark.parametrize("serial", [False, True])
def test_checks_that_need_one_port_can_take_turns(workspace, free_tcp_port, serial):
    both = threading.Barrier(2)

    def together(_):
        both.wait(60)
        return reply("", call("edit", **FIX))

    serve = f"s = __import__('socket').create_server(('127.0.0.1', {free_tcp_port})); "
    serve += "__import__('time').sleep(1)"
    words = *["--serial-checks"] * serial, "--no-proof", *models("a", "a"), "Fix add."
    done = run(workspace, *words, check=f'{sys.executable} -c "{serve}" && {CHECK}', a=[together])
    assert bool(re.search("port or database in use.*--serial-checks", done.stderr)) != serial
    assert not serial or {each["outcome"] for each in done.result["attempts"]} == {"verified"}


def test_rules_and_protected_files_hold_in_an_attempt(workspace):
    steps = [call("bash", command="curl localhost"), call("bash", command="echo >> Makefile")]
    words = "--deny", "bash:curl*", "--protect", "Makefile", *models("a"), "Fix."
    done = run(workspace, *words, a=[*steps, call("edit", **FIX)])
    assert "forbids it" in results_in(done.requests[1]) and done.returncode == 1
    assert "protected files changed" in done.result["report"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--attempts", 17, "Go."], "1 to 16 attempts"),
        (["--attempts", 0, "Go."], "1 to 16 attempts"),
        (["--serial-checks", "Go."], "needs --attempts"),
        (["--attempt-model", "a", "Go."], "needs --attempts"),
        (["--choose", 1, "Go."], "--continue"),
    ],
)
def test_options_that_cannot_work_are_refused(workspace, words, cause):
    done = run(workspace, *words)
    assert (done.returncode, done.asked) == (2, []) and cause in done.stderr
