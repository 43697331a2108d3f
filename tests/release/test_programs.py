"""What was written against the first release works, given the changelog's upgrade steps."""

import importlib
import pkgutil
import re
import subprocess
import sys

import pytest

import skein_core
from skein_runtime import Agent, ScriptedModel
from tests.command import flags, skein
from tests.endpoint import Endpoint
from tests.release.reading import FIXTURES, command, parameters, recorded
from tests.release.scripts import play

INTERFACE = recorded("interface")
PLAYED = recorded("scripts")


def run(name, workspace, typed=""):
    program = [sys.executable, FIXTURES / f"programs/{name}.txt"]
    done = subprocess.run(program, cwd=workspace, input=typed, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.slow
def test_the_samples_of_its_reference(workspace):
    shown = run("library", workspace)
    assert shown.startswith("verified Ordered.\n")
    assert "UnitEnded" in shown and "('Revision',)" in shown
    assert (workspace / "order.txt").read_text() == "88\n"


def test_its_embedded_agent(workspace):
    shown = run("embed", workspace)
    assert "Observed '12'" in shown and "ModelReplied '12 nuts are left.'" in shown


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "changed"), [("y\n", "hello.txt"), ("\n", "nothing")])
def test_its_frontend(workspace, typed, changed):
    shown = run("frontend", workspace, typed)
    assert "== Revision" in shown and "Allow bash echo hello" in shown
    assert re.search(rf"Changed +{changed}", shown)


@pytest.mark.slow
@pytest.mark.parametrize("name", PLAYED)
def test_in_strict_mode_a_script_means_what_it_meant(name, workspace):
    assert play(name, workspace, strict=True) == PLAYED[name]


@pytest.mark.parametrize(("package", "names"), INTERFACE["exported"].items())
def test_every_name_is_still_exported(package, names):
    module = importlib.import_module(package)
    assert [name for name in names if name in module.__all__ and hasattr(module, name)] == names


def test_every_function_and_record_takes_the_arguments_that_it_took():
    for name, old in INTERFACE["parameters"].items():
        new = parameters(pkgutil.resolve_name(name))
        assert new["positional"][: len(old["positional"])] == old["positional"], name
        assert set(old["keyword"]) <= {*new["positional"], *new["keyword"]}, name
        assert set(new["required"]) <= set(old["required"]), name


def test_every_documented_attribute_is_still_there(workspace):
    with Agent(ScriptedModel(["Seen."]), workspace) as agent:
        result = agent.run_sync("Look.", operation="general")
    session = skein_core.load(agent.folder)
    documented = [
        (agent, "session folder records state"),
        (result, "outcome session report receipt"),
        (session, "id root records units state"),
        (session.units[0], "number operation request outcome report route changed receipt records"),
        (session.tape(1), "blocks messages tools size digest as_json"),
        (session.tape(1).blocks[0], "kind messages size"),
    ]
    for value, names in documented:
        assert [name for name in names.split() if not hasattr(value, name)] == []


def test_every_command_still_has_its_flags_and_their_choices():
    for words, options in INTERFACE["commands"].items():
        shown = set(re.findall(r"[\w-]+", command(*words.split(), "--help")))
        assert set(options).union(*options.values()) - shown == set(), f"skein {words}"


def test_a_dialogue_still_has_every_slash_command(workspace):
    with Endpoint() as endpoint:
        shown = skein("--plain", *flags(endpoint, workspace), input="/help\n").stdout
    assert set(INTERFACE["dialogue"]["commands"]) - set(shown.split()) == set()
