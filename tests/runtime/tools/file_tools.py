"""Calls the file tools as the driver does, and keeps the results as a unit's records."""

import anyio
import attrs
import msgspec
import pytest

from skein_runtime.permissions.policy import Permissions
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools.tool import Context, Refusal

KEY = "sk-live-0123456789abcdef"
MASK = "[masked-key-1]"


class Unit:
    def __init__(self, root, **changes):
        context = Context(
            root=root,
            permissions=Permissions(root),
            shell=None,
            blobs=Blobs(root.parent / "blobs"),
            secrets=Secrets([KEY]),
            records=[],
            may_edit=True,
            read_only=False,
            limit=16_000,
            show=print,
        )
        self.context = attrs.evolve(context, **changes)

    def run(self, tool, **arguments):
        result = anyio.run(tool.run, arguments, self.context)
        msgspec.json.encode(result)  # the journal must be able to hold it
        self.context.records.append(result)
        return result

    def refusal(self, tool, **arguments):
        with pytest.raises(Refusal) as caught:
            self.run(tool, **arguments)
        return str(caught.value).encode().decode()

    def judge(self, tool, **arguments):
        return tool.judge(arguments, self.context)


def put(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
