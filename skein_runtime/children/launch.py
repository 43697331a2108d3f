"""Making an attempt's journal and copy, and saying how its process is to be confined."""

import os
from datetime import UTC, datetime
from pathlib import Path
from shutil import copytree

from attrs import evolve, frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core.journal import codec, reading
from skein_runtime.children.copies import Copy, MovedCopy
from skein_runtime.config.folders import mcp_logins_dir, saving_dir
from skein_runtime.disk import make_private_folder, remove_tree
from skein_runtime.history.places import store_of
from skein_runtime.options import Options
from skein_runtime.shell import caches, overlays
from skein_runtime.shell.guards import Guard, Room


def begin(copy: Copy, header: e.SessionStarted, inherits: int) -> None:
    """Give an attempt its journal and files, unless it has begun and still has them.

    `header` is its parent's, whose records up to `inherits` it starts from.
    """
    session = copy.folder.parent
    if not copy.folder.exists():
        remove_tree(session)
        make_private_folder(session.parent)
        make_private_folder(session)
        own = e.SessionStarted(
            session.name, header.root, forked_from=header.session, inherits=inherits
        )
        line = codec.encode(replace(own, seq=1, at=datetime.now(UTC)))
        (session / reading.SESSION_FILE).write_bytes(line)
        if (blobs := session.parent.parent / "blobs").is_dir():
            copytree(blobs, session / "blobs", copy_function=os.link)
        make_private_folder(copy.folder)
    copy.make()


def options_in(copy: Copy, options: Options) -> Options:
    """With their paths as they are in the copy. Deny rules hold in both places."""
    if not isinstance(copy, MovedCopy):
        return options
    twins = (twin for rule in options.denied for twin in rule.for_a_copy(copy.source, copy.top))
    return evolve(
        options,
        check=options.check and copy.inward(options.check),
        allow=[*map(copy.inward, options.allow)],
        denied=(*options.denied, *twins),
    )


@frozen
class Confinement:
    wrapper: list[str]  # the arguments that go before the program
    variables: dict[str, str]


def confinement(copy: Copy, root: Path, guard: Guard, tmp: Path, request: str) -> Confinement:
    """It can write to its copy and journal, to `tmp`, to caches and to a few of Skein's stores.

    What lies beside its session folder and beside `tmp` is the other attempts', and is hidden.
    `request` is the message with its check.
    """
    session = copy.folder.parent.resolve()
    shared = caches.writable(caches.ALL, tmp / "caches", root, copy.inward)
    shared = {
        name: path for name, path in shared.items() if not any(map(path.is_relative_to, copy.views))
    }
    stores = store_of(root), saving_dir(), mcp_logins_dir()
    for folder in tmp, *stores, *shared.values():
        make_private_folder(folder)
    room = Room(
        root,
        tmp,
        (session, *(folder.resolve() for folder in stores), *shared.values()),
        hidden=(session.parent, tmp.parent),
        is_trial=False,
        covers={place: view.view for place, view in copy.views.items()},
        mentions=" ".join([request, *os.environ.values()]),
    )
    mounting = overlays.setup(tmp / "plan", copy.views.values()) if copy.views else []
    variables = {name: copy.inward(value) for name, value in os.environ.items()}
    variables |= {name: str(path) for name, path in (shared | {"TMPDIR": tmp}).items()}
    return Confinement([*mounting, *guard.wrapper(room)], variables | copy.variables())
