"""Each Python in a plain copy starts with this, as its `sitecustomize`.

An editable install in an environment outside the workspace leads to the real files. This points it
at the copy. It has to run on whatever Python the project uses.
"""

import json
import os
import sys
from contextlib import suppress

_MOVES = json.loads(os.environ.get("SKEIN_COPY", "[]"))  # each a folder, and its copy


def _moved(path: str) -> str:
    for source, copy in _MOVES:
        real = os.path.realpath(path) if os.path.isabs(path) else path
        if (real + "/").startswith(source + "/"):
            path = copy + real[len(source) :]
    return path


sys.path[:] = [_moved(path) for path in sys.path if path != os.path.dirname(__file__)]
for _name, _finder in list(sys.modules.items()):
    if _name.startswith("__editable__"):  # as setuptools writes them
        for _package, _path in getattr(_finder, "MAPPING", {}).items():
            _finder.MAPPING[_package] = _moved(_path)
        for _paths in getattr(_finder, "NAMESPACES", {}).values():
            _paths[:] = map(_moved, _paths)

# The one that this stands in front of has to run as well.
_this = sys.modules.pop(__name__)
with suppress(ImportError):
    __import__("sitecustomize")
sys.modules.setdefault(__name__, _this)
