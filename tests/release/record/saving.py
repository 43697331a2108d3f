import json
import os
import tarfile

from tests.release.reading import FIXTURES


def enter(place):
    """Work in `place/workspace`, with Skein's own folders beside it."""
    (place / "workspace").mkdir(parents=True)
    os.chdir(place / "workspace")
    os.environ.update(SKEIN_DATA_DIR=str(place / "data"), SKEIN_CONFIG_DIR=str(place / "config"))


def save_archive(name, folders):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(FIXTURES / f"{name}.tar.xz", "w:xz") as archive:
        for inside, folder in folders.items():
            archive.add(folder, inside, filter=anonymous)


def save_json(name, values):
    """A line for each entry of each value, which keeps the file short and its changes readable."""
    parts = []
    for key, value in values.items():
        lines = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in value.items())
        parts.append(f"{json.dumps(key)}: {{\n" + ",\n".join(lines) + "\n}")
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")
