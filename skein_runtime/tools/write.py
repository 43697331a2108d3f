"""`write`: make a file, or replace one whose present content the unit knows."""

from collections.abc import Sequence

from anyio import to_thread
from attrs import frozen

from skein_core.events import FileUse, Observed
from skein_runtime.store.blobs import digest
from skein_runtime.tools import changes, diffs, files
from skein_runtime.tools.tool import Context, Refusal, typed_tool

_BOM = "\ufeff"


@frozen
class Write:
    path: str
    content: str


def _write(call: Write, context: Context) -> Observed:
    change = _plan(call, context)
    verb = "Created" if change.before is None else "Replaced"
    return changes.save(change, context, f"{verb} {files.quoted(call.path)}.")


def _plan(call: Write, context: Context) -> changes.Change:
    if call.path.endswith("/"):
        raise Refusal("The path names a folder. Name a file: its folders are made with it.")
    path = files.locate(call.path, context)
    before = files.load(path, context.root) if path.exists() else None
    after = changes.with_keys_restored(call.content, before or "", context)
    files.check_size(len(after))
    if before is not None:
        _check_known(call.path, before, context)
        after = _in_format_of(before, after)
    return changes.Change(call.path, before, after, ("", call.content))


def _check_known(path: str, present: str, context: Context) -> None:
    name = files.relative(files.locate(path, context), context.root)
    results = (record for record in context.records if isinstance(record, Observed))
    uses = [result.file for result in results if result.file and result.file.path == name]
    if not context.may_edit and not any(use.wrote and use.before is None for use in uses):
        raise Refusal("The file exists, and here you may only make new files. Choose another path.")
    known = _known_digest(uses)
    if known is None:
        raise Refusal("The file exists and you have not read it to its end. Do so, or use `edit`.")
    if known != digest(files.encode(present)):
        diff = "" if files.is_secret(path, context) else _diff_since(known, name, present, context)
        raise Refusal(f"The file changed since you read it. Read it again.\n{diff}".strip())


def _known_digest(uses: Sequence[FileUse]) -> str | None:
    """The content that the unit last knew. An edit to any other content does not make it known."""
    known = None
    for use in uses:
        if use.before in (None, known) and not use.partly:
            known = use.digest
    return known


def _diff_since(known: str, name: str, present: str, context: Context) -> str:
    try:
        earlier = files.decode(context.blobs.get(known))
    except FileNotFoundError:  # `read` keeps no copy of a large file, or of one that holds a key
        return ""
    return diffs.unified(name, earlier, present, context.secrets, diffs.IN_THE_FILE)


def _in_format_of(before: str, text: str) -> str:
    """The model sees no BOM, line ending or stray byte, so it cannot be asked to repeat them."""
    if "\ufffd" in text and files.encode(before).decode(errors="replace") != before:
        raise Refusal("The file is not UTF-8, and \ufffd would replace its bytes. Use `edit`.")
    if 2 * before.count("\r\n") > before.count("\n"):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    return _BOM + text.removeprefix(_BOM) if before.startswith(_BOM) else text


WRITE = typed_tool(
    "write",
    "Create a file, with its folders, or replace all of one that you have read.",
    "write",
    Write,
    lambda call, context: to_thread.run_sync(_write, call, context),
    lambda call, context: changes.judge("write", call.path, lambda: _plan(call, context), context),
)


@frozen
class Append:
    path: str
    content: str  # all of it, for a file that has gone
    addition: str


def _plan_addition(call: Append, context: Context) -> changes.Change:
    path = files.locate(call.path, context)
    if not path.exists():
        return _plan(Write(call.path, call.content), context)
    before = files.load(path, context.root)
    addition = _in_format_of(before.removeprefix(_BOM), call.addition)
    # After a crash it may be there already.
    return changes.Change(
        call.path, before, before.removesuffix(addition) + addition, ("", addition)
    )


# No state allows its group, so no model is offered it.
APPEND = typed_tool(
    "append",
    "Add a section to the document that the engine is writing.",
    "engine",
    Append,
    lambda call, context: to_thread.run_sync(
        lambda: changes.save(_plan_addition(call, context), context, "Added.")
    ),
    lambda call, context: changes.judge(
        "write", call.path, lambda: _plan_addition(call, context), context
    ),
)
