"""The installed `skein` command."""

import subprocess
import sys
from pathlib import Path

SKEIN = str(Path(sys.executable).with_name("skein"))


def skein(*words, input="", **options):
    words = [SKEIN, *map(str, words)]
    return subprocess.run(words, input=input, capture_output=True, text=True, **options)


def flags(endpoint, workspace):
    return ["--dir", str(workspace), "--base-url", endpoint.url, "--model", "mock"]
