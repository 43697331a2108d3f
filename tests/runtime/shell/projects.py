"""Small projects and packages for real tools, none of which needs a registry."""

import os
import shutil
import subprocess
import tarfile
import zipfile

import pytest

COMMIT = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x"


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {programs}")


def host(folder, command):
    """Run as the user would, with no Skein."""
    ran = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def contents(folder):
    """All that a write could change: bytes, links, modes and times."""
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[path] = held, status.st_mode, status.st_mtime_ns
    return found


def npm_tarball(folder):
    manifest = '{"name": "dep", "version": "1.0.0"}'
    write(folder, {"package/package.json": manifest, "package/index.js": "exports.one = 1"})
    with tarfile.open(folder / "dep.tgz", "w:gz") as archive:
        archive.add(folder / "package", "package")
    shutil.rmtree(folder / "package")
    return folder / "dep.tgz"


def wheel(folder):
    path = folder / "dep-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("dep.py", "")
        archive.writestr(
            "dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n"
        )
        archive.writestr("dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("dep-1.dist-info/RECORD", "")
    return path
