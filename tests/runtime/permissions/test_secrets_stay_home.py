"""No secret of the environment, of a file or of a URL reaches a request, a record or an export."""

import json
import random
import string

import pytest

from skein_core import events as e
from skein_llm import Connection, connect
from skein_runtime import Agent
from skein_runtime.dialogue.slash import Dialogue
from skein_runtime.store.secret_files import is_secret_file
from skein_runtime.store.secret_values import by_name, in_file, in_text
from skein_runtime.store.secrets import MASK, Secrets
from tests import calculator, shop
from tests.calculator import git
from tests.command import skein
from tests.endpoint import Endpoint, call, reply
from tests.runtime.children.scripts import attempted, bash, by_model


def dummy(chance, length=24):
    return "".join(chance.choices(string.ascii_letters + string.digits, k=length)) + "7"


def plant(workspace, monkeypatch, chance):
    """Returns the values."""
    values = [dummy(chance, 63 if number > 7 else 24) for number in range(11)]
    monkeypatch.setenv("DEPLOY_TOKEN", values[0])
    key = "\n".join(
        ["-----BEGIN RSA PRIVATE KEY-----", *values[8:10], "-----END RSA PRIVATE KEY-----"]
    )
    shop.create(workspace, {"app.py": "DEBUG = 'true'\n", ".gitignore": ".env\n"})
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "Start")
    git(workspace, "remote", "add", "origin", f"https://me:{values[1]}@git.example/shop")
    files = {
        ".env": f"\ufeffDEBUG=true\r\nexport STRIPE_SECRET_KEY='{values[2]}' # live\r\n",
        "api/.env.local": f"DATABASE_URL=postgres://shop:{values[3]}@db/shop\n",
        ".env~": f"OLD_PASSWORD={values[4]}\n",
        ".netrc": f"machine git.example login me password {values[5]}\n",
        ".aws/credentials": f"[default]\naws_secret_access_key = {values[6]}\n",
        ".npmrc": f"//npm.example/:_authToken={values[7]}\n",
        "id_rsa": key,
        "deploy": key.replace(values[8], values[10]),
    }
    shop.create(workspace, files)
    return values, [*files]


def steps_for(chance, names):
    steps = [call("read", path=name) for name in (*names, "app.py")]
    steps += [bash(f"cat {name}") for name in names]
    steps += map(
        bash, ["env", "git remote -v", "cat .git/config", "grep -r '' . --exclude-dir=.git"]
    )
    steps += map(bash, ["cp .env env.backup", "cat .e* a*/.e* .n* .a*/* i* > all.txt"])
    steps += call("grep", pattern="SECRET|PASS"), call("check", command="cat .n*; env; false")
    chance.shuffle(steps)
    return [reply("", *steps), bash("git add -N .; git diff; cat all.txt"), "Done."]


def everything_that_left(agent, endpoint):
    files = (path for path in agent.folder.rglob("*") if path.suffix in (".jsonl", ".txt"))
    return json.dumps(endpoint.requests) + "".join(path.read_text() for path in files)


@pytest.mark.parametrize(
    ("seed", "mode", "sandbox"),
    [
        (1, "default", False),
        (2, "ask-edits", False),
        (3, "read-only", False),
        (4, "allow-all", False),
        (5, "default", True),
        (6, "allow-all", True),
    ],
)
@pytest.mark.anyio
async def test_no_planted_value_leaves(workspace, tmp_path, monkeypatch, seed, mode, sandbox):
    calculator.need_trials(workspace)
    values, names = plant(workspace, monkeypatch, chance := random.Random(seed))
    steps = steps_for(chance, names)
    with Endpoint(by_model(mock=steps)) as endpoint:
        model = connect(Connection("custom", "mock", endpoint.url))
        async with Agent(model, workspace, sandbox=sandbox, verbose=True, trials=False) as agent:
            agent.engine.workspace.permissions.mode = mode
            await agent.run(" ".join(f"@{name}" for name in names))
            steps[:] = [bash("git diff"), "Reviewed."]
            await Dialogue(agent, None).enter("/review")
            await agent.run()
    seen = everything_that_left(agent, endpoint)
    for form in "html", "markdown", "atif":
        assert (
            skein("export", agent.session, "--format", form, "-o", tmp_path / form).returncode == 0
        )
        seen += (tmp_path / form).read_text()
    assert [number for number, value in enumerate(values) if value in seen] == []
    assert MASK.search(seen) and "DEBUG = 'true'" in seen


@pytest.mark.slow
def test_no_planted_value_leaves_through_an_attempt(workspace, home, monkeypatch, any_copy):
    values, names = plant(workspace, monkeypatch, chance := random.Random(7))
    _, seen = attempted(workspace, steps_for(chance, names), check="env", trials=False)
    seen = seen[1] + "".join(path.read_text() for path in home.rglob("*.jsonl"))
    assert [value for value in values if value in seen] == [] and MASK.search(seen)


def run(workspace, steps, request="Go.", **options):
    with Endpoint(by_model(mock=steps)) as endpoint:
        model = connect(Connection("custom", "mock", endpoint.url))
        with Agent(model, workspace, **options) as agent:
            agent.run_sync(request)
    return agent, [record for record in agent.records if isinstance(record, e.Observed)]


def test_files_of_credentials_are_asked_about(workspace, monkeypatch):
    names = plant(workspace, monkeypatch, random.Random(1))[1][:-1]
    agent, _ = run(workspace, [reply("", *(call("read", path=name) for name in names))])
    assert [r.subject for r in agent.records if isinstance(r, e.ApprovalAsked)] == names


def test_a_file_that_is_written_back_keeps_its_values_also_after_a_resume(workspace, monkeypatch):
    plant(workspace, monkeypatch, random.Random(1))
    before = (workspace / "api/.env.local").read_text()
    agent, (read,) = run(workspace, [call("read", path="api/.env.local")], yes=True)
    line = read.text.partition("\t")[2]
    monkeypatch.setenv("ANOTHER_TOKEN", "comes-first-0123456789")
    steps = [
        call("write", path="api/.env.local", content=f"A=1\n{line}\n"),
        call("write", path="other", content=line),
    ]
    _, results = run(workspace, steps, yes=True, session=agent.session)
    assert (workspace / "api/.env.local").read_text() == f"A=1\n{before}"
    assert "does not hold" in results[-1].text and not (workspace / "other").exists()


def test_a_value_that_the_source_holds_is_left_alone_but_a_commit_frees_none(
    workspace, monkeypatch
):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00")
    shop.create(
        workspace, {"settings.py": "KEY = 'only-for-tests-1'\n", "a/.env": "B_KEY=tracked-by-1"}
    )
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "Start")
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    (workspace / ".env").write_text("A_KEY=only-for-tests-1\nC_KEY=real-value-123\n")
    commit = "cp .env c; git add c; git -c user.name=a -c user.email=a@b commit -qm C; cat c a/.env"
    _, (result,) = run(workspace, [bash(commit)], yes=True)
    assert MASK.sub("*", result.text) == "A_KEY=only-for-tests-1\nC_KEY=*\nB_KEY=*"


def test_a_url_that_the_model_or_the_user_writes_out_works_as_written(workspace):
    own, typed = "redis://:made-Up-123@cache", "https://me:typed-123-By-me@host"
    steps = [call("write", path="a", content=own), bash("cat a"), bash(f"echo {typed}")]
    _, results = run(workspace, steps, f"Use {typed}", yes=True)
    assert [result.text for result in results[1:]] == [own, typed]


@pytest.mark.parametrize(
    "line",
    [
        *("DEBUG=true", "API_KEY=short", "POSTGRES_PASSWORD=postgres", "PWD=/no/such/folder1"),
        *("SSL_KEY=/etc/ssl/a-1.key", "GOOGLE_CREDENTIALS=keys/app-1.json", "MAX_TOKENS=100000000"),
        *("GIT_AUTHOR_NAME=Somebody Else", "A=postgres://u:${PASSWORD_1}@db", "B=ssh://git@host/a"),
    ],
)
def test_what_is_no_secret_masks_nothing(line):
    (secrets := Secrets()).found(by_name([line.split("=", 1)]))
    assert secrets.mask(line) == line


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("URL=postgres://u:Zq21p@ssB8xkP@db/shop", "URL=postgres://u:*@db/shop"),
        ("URL=mysql://u:Zq23p/ssB8xkP@db/shop", "URL=mysql://u:*@db/shop"),
        ("URL=https://host:8080/users/@somebody", None),
        (
            'SQL="Server=db;Password=Zq24aB8xkP2!;Encrypt=true"',
            'SQL="Server=db;Password=*;Encrypt=true"',
        ),
        (r'A_PASSWORD="Zq16a\"B8xkP2mN7vR"', 'A_PASSWORD="*"'),
        (
            r'KEY="-----BEGIN PRIVATE KEY-----\nZq1Zq1Zq1\nZq21aB8x==\n-----END PRIVATE KEY-----"',
            r'KEY="-----BEGIN PRIVATE KEY-----\n*\n*\n-----END PRIVATE KEY-----"',
        ),
        ("H=AUTHORIZATION: basic Zq47aB8xkP2mN7vRZq47aB8x", "H=AUTHORIZATION: basic *"),
        ("SORT_KEY=created_at\nS3_KEY=uploads/2024/data.csv", None),
        ("API_KEY=long_lower_words", "API_KEY=*"),
    ],
)
def test_just_the_secret_part_of_a_line_is_masked(line, shown):
    (secrets := Secrets()).found(in_file(".env", line))
    assert MASK.sub("*", secrets.mask(line)) == (shown or line)


def test_a_file_outside_the_workspace_that_a_command_names_is_masked(workspace, tmp_path):
    (tmp_path / ".netrc").write_text("machine a login b password Zq16aB8xkP2mN7vR\n")
    _, (result,) = run(workspace, [bash(f"cat {tmp_path}/.netrc")], yes=True)
    assert MASK.sub("*", result.text) == "machine a login b password *"


def test_a_token_in_place_of_a_user_is_found():
    token = "ghp_0123456789abcdefghij"
    assert [value for _, value in in_text(f"https://{token}@github.com/a")] == [token]


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        *(
            (name, True)
            for name in ("ID_RSA", "id_ed25519.bak", ".env-prod", "#.env#", "a/prod.env")
        ),
        *((name, True) for name in (".docker/config.json", ".kube/config", "config/master.key")),
        *((name, False) for name in ("id_rsa.pub", ".env.example", "environment.py", "keys.py")),
        *((name, False) for name in (".docker/Dockerfile", "id_rsa_parser.py", "secrets.py")),
    ],
)
def test_which_files_may_hold_secrets(tmp_path, name, is_secret):
    assert is_secret_file(tmp_path / name) == is_secret


def test_a_pem_file_is_secret_unless_it_is_only_a_certificate(tmp_path):
    for kind, is_secret in ("CERTIFICATE", False), ("EC PRIVATE KEY", True):
        (tmp_path / "a.pem").write_text(f"-----BEGIN {kind}-----\n")
        assert is_secret_file(tmp_path / "a.pem") == is_secret
