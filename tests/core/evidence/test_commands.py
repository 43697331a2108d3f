"""What is read from a check's command line."""

import pytest

from skein_core.evidence.commands import Reach, picked

FILES = {
    "Makefile": (
        "-include local.mk\nRUN = sh \\\n  $(DIR)/all.sh\nDIR := ci\n\n.PHONY: check\n"
        "check: build\n\t@$(RUN)\n\n# Compares.\ngolden:\n\t./shop > out.txt\n"
        "\tdiff -u out.txt want.txt\n\nbuild: ; ./tools/generate.py --all && cc cart.c\n"
    ),
    "ci/all.sh": "#!/bin/sh\n# It's all here.\n./ci/smoke.sh\n./bin/shop\n",
    "web/package.json": '{\n"scripts": {"pretest": "sh lint.sh",\n"test": "mocha -r env.js"}}\n',
    "pyproject.toml": '[tool.pytest.ini_options]\naddopts = ["-p", "shop.plugin"]\n',
    "conftest.py": 'pytest_plugins = [\n    "shop.fixtures",\n]\n',
}
FORMS = {
    "plain": lambda text: text,
    "CRLF and a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
}


def reach(command, form="plain", files=FILES):
    return Reach(command, lambda path: FORMS[form](files[path]) if path in files else "")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("command", "needed"),
    [
        ("go test ./... && cargo test", ""),
        ("CI=1 timeout 60 uv run python -X dev grade.py -m fast", "grade.py"),
        ("cd qa && bash -ec './run.sh 2>&1 | tail -5'", "qa/run.sh"),
        ("ruby -r ./boot.rb qa/all.rb", "boot.rb qa/all.rb"),
        ("./report.sh | diff - want.txt", "want.txt"),
        ("cmp result.txt want.txt", ""),
        ("python shop.py && grep -q 6 out.txt", ""),
        ("make", "Makefile ci/all.sh ci/smoke.sh"),
        ("make -j2 golden", "Makefile out.txt want.txt"),
        ("cd web && npm t", "web/lint.sh web/env.js"),
        ("npm --prefix=web test", "web/lint.sh web/env.js"),
        ("just test", "justfile Justfile"),
        ("pytest -c qa.ini", "qa.ini"),
        ("", ""),
        ("echo 'never closed", ""),
    ],
)
def test_the_files_that_decide_a_check_are_found(command, needed, form):
    assert reach(command, form).needed == set(needed.split())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("command", "optional"),
    [
        ("make check", "GNUmakefile local.mk check"),
        ("python -m pytest", "pytest.py pytest/__main__.py src/shop/plugin.py shop/fixtures.py"),
        (".venv/bin/pytest -p qa.hooks", "qa/hooks.py"),
    ],
)
def test_files_that_take_effect_by_being_there_are_found(command, optional, form):
    found = reach(command, form)
    assert set(optional.split()) <= found.optional - found.needed


def test_doctests_are_seen_in_the_command_and_in_the_settings():
    assert reach("python -m doctest README.md").doctests
    assert reach("pytest", files={"pytest.ini": "addopts = --doctest-glob=*.md"}).doctests
    assert not reach("pytest").doctests


@pytest.mark.parametrize("package", ["", "{", "[]", '{"scripts": 1}', '{"scripts": {"test": 1}}'])
def test_a_broken_package_file_names_no_script(package):
    assert reach("npm test", files={"package.json": package}).needed == set()


def test_scripts_and_variables_that_refer_to_themselves_come_to_an_end():
    files = {"Makefile": "A = $(A) $(A)\na: a\n\t$(MAKE) a $(A)\n\tsh b.sh", "b.sh": "make a"}
    assert reach("make a", files=files).needed == {"Makefile", "b.sh"}


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("pytest -q tests/test_a.py", set()),
        ("pytest tests/test_a.py::TestCart::test_b[1]", {"TestCart", "test_b"}),
        ("python -m unittest tests.test_a", {"test_a"}),
        ("npm test -- --test-name-pattern=total", {"total"}),
        ("go test -run '^TestTotal$' ./...", {"TestTotal"}),
        ("cargo test adds_up", {"adds_up"}),
        ("mvn test -Dtest=CartTest", {"CartTest"}),
        ("rspec -e total", {"total"}),
        ("ctest -R cart", {"cart"}),
    ],
)
def test_the_names_that_pick_single_tests_are_found(command, names):
    assert picked(command) == names
