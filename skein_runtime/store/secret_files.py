"""The files that hold secrets. Reading one needs approval, and the sandbox hides the user's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skein_runtime.config.folders import home
from skein_runtime.store import secret_values

MOST_BYTES = 2**20  # that are read of one

# These two count in any folder. They are looked for in the home folder, to be hidden.
_FOLDERS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".password-store"),
    *(".config/gcloud", ".config/gh", ".config/glab-cli", ".config/op", ".config/rclone"),
    *(".local/share/keyrings", ".mozilla", ".config/google-chrome", ".config/chromium"),
)
_FILES = (
    *(".netrc", "_netrc", ".git-credentials", ".config/git/credentials", ".pypirc", ".pgpass"),
    *(".my.cnf", ".s3cfg", ".boto", ".vault-token", ".htpasswd", ".docker/config.json"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".dev.vars"),
    *(".terraform.d/credentials.tfrc.json", ".claude/.credentials.json", ".codex/auth.json"),
    *(".cache/huggingface/token", ".bash_history", ".zsh_history", ".env", ".envrc"),
)
# Tools need the other settings in these, so the sandbox hides one only if it holds a secret.
_SETTINGS = (".npmrc", ".m2/settings.xml", ".gradle/gradle.properties")
_NAMES = (
    r"[^/]*\.env(rc)?|\.env(rc)?[._-][^/]*|id_(rsa|dsa|ecdsa|ed25519)[\w-]*|credentials\.json"
    r"|secrets?\.(json|ya?ml|toml)|service[-_]?account[^/]*\.json"
    r"|[^/]*\.(key|p12|pfx|ppk|jks|keystore|tfstate|tfvars)"
)
_SECRET = re.compile(
    rf"/#?(({'|'.join(map(re.escape, (*_FILES, *_SETTINGS)))}|{_NAMES})"
    r"([~#]|\.(bak|backup|old|orig|save|sw[op]|\d+))*\Z"
    rf"|({'|'.join(map(re.escape, _FOLDERS))})/)"
)
_HARMLESS = (".example", ".sample", ".template", ".pub", ".d.ts")


def is_secret_file(path: Path | str) -> bool:
    """By its name. A folder called `.env` is a virtualenv, and a `.pem` may be a certificate."""
    name = f"/{path}".casefold()
    if name.endswith(".pem"):
        return "PRIVATE KEY" in (_text_of(Path(path)) or "PRIVATE KEY")
    return bool(_SECRET.search(name)) and not name.endswith(_HARMLESS) and not os.path.isdir(path)


def values_in(path: Path) -> secret_values.Named:
    return secret_values.in_file(path.name, _text_of(path))


def in_the_home_folder() -> Iterator[Path]:
    """Files and folders, which need not exist."""
    top = home()
    yield from (top / name for name in (*_FOLDERS, *_FILES))
    yield from (top / name for name in _SETTINGS if any(values_in(top / name)))


def _text_of(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(MOST_BYTES)
    return ""
