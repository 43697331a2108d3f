"""`write`: make a file, or replace one whose present content the unit knows."""

from pathlib import Path

from anyio import to_thread
from attrs import frozen
from msgspec.structs import replace

from skein_core.events import Observed
from skein_runtime.store.blobs import digest
from skein_runtime.tools import diffs, file_change, files, read_tracking, saving
from skein_runtime.tools.notebooks import Notebook
from skein_runtime.tools.tool import Context, Refusal, typed_tool


@frozen
class Write:
    path: str
    content: str


def _write(call: Write, context: Context) -> Observed:
    saving.repair()
    change = _plan(call, context)
    verb = "Created" if change.before is None else "Replaced"
    return file_change.save([change], context, [f"{verb} {files.quoted(call.path)}."])


def _plan(call: Write, context: Context) -> file_change.Change:
    if call.path.endswith("/"):
        raise Refusal("The path names a folder. Name a file: its folders are made with it.")
    path = files.locate(call.path, context)
    before = files.load(path, context.root) if path.exists() else None
    if before is not None:
        _check_known(call.path, before, context)
    after = file_change.as_whole_file(call.content, before, context)
    return file_change.Change(call.path, before, after, ("", call.content))


def _check_known(path: str, present: str, context: Context) -> None:
    name = files.relative(files.locate(path, context), context.root)
    observed = (record for record in context.records if isinstance(record, Observed))
    results = [replace(r, file=use) for r in observed for use in r.files if use.path == name]
    created = (use.wrote and use.before is None for result in results if (use := result.file))
    if not context.may_edit and not any(created):
        raise Refusal("The file exists, and here you may only make new files. Choose another path.")
    seen, now = read_tracking.of_file(results, context.blobs), digest(files.encode(present))
    if seen.whole == now or not present:
        return
    if Notebook.parse(Path(name), present):
        raise Refusal("That would lose the notebook's outputs and metadata. Edit its cells.")
    if seen.digest == now and (line := seen.first_unread) in seen.cut:
        raise Refusal(f"You have not read all of the file: line {line} is too long. Edit it.")
    if seen.digest == now:
        raise Refusal(
            f"You have not read all of the file. Go on with offset={seen.first_unread}, "
            "or edit a part."
        )
    if not (earlier := seen.whole or seen.digest):
        raise Refusal("The file exists and you have not read it. Read all of it, or edit a part.")
    diff = "" if files.is_secret(path, context) else _diff_since(earlier, name, present, context)
    raise Refusal(f"The file changed since you read it. Read it again.\n{diff}".strip())


def _diff_since(blob: str, name: str, present: str, context: Context) -> str:
    try:
        earlier = files.decode(context.blobs.get(blob))
    except FileNotFoundError:  # `read` keeps no copy of a large file, or of one that holds a key
        return ""
    return diffs.unified(name, earlier, present, context.secrets, diffs.IN_THE_FILE)


WRITE = typed_tool(
    "write",
    "Create a file, with its folders, or replace all of one that you have read.",
    "write",
    Write,
    lambda call, context: to_thread.run_sync(_write, call, context),
    lambda call, context: file_change.judge(
        {call.path: "write"}, lambda: [_plan(call, context)], context
    ),
)


@frozen
class Append:
    path: str
    content: str  # all of it, for a file that has gone
    addition: str


def _append(call: Append, context: Context) -> Observed:
    saving.repair()
    return file_change.save([_plan_addition(call, context)], context, ["Added."])


def _plan_addition(call: Append, context: Context) -> file_change.Change:
    path = files.locate(call.path, context)
    if not path.exists():
        return _plan(Write(call.path, call.content), context)
    before = files.load(path, context.root)
    file_change.check_encoding(before, call.addition, before)
    addition = file_change.in_format_of(before.removeprefix("\ufeff"), call.addition)
    # After a crash it may be there already.
    return file_change.Change(
        call.path, before, before.removesuffix(addition) + addition, ("", addition)
    )


# No state allows its group, so no model is offered it.
APPEND = typed_tool(
    "append",
    "Add a section to the document that the engine is writing.",
    "engine",
    Append,
    lambda call, context: to_thread.run_sync(_append, call, context),
    lambda call, context: file_change.judge(
        {call.path: "write"}, lambda: [_plan_addition(call, context)], context
    ),
)
