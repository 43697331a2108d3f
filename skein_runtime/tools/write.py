"""`write`: make a file, or replace one whose present content the unit knows."""

from anyio import to_thread
from attrs import frozen

from skein_core.events import Observed
from skein_runtime.store.blobs import digest
from skein_runtime.tools import changes, diffs, files, known, saving
from skein_runtime.tools.tool import Context, Refusal, typed_tool

_BOM = "\ufeff"


@frozen
class Write:
    path: str
    content: str


def _write(call: Write, context: Context) -> Observed:
    saving.mend()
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
        changes.check_encoding(before, after, after)
        after = _in_format_of(before, after)
    return changes.Change(call.path, before, after, ("", call.content))


def _check_known(path: str, present: str, context: Context) -> None:
    name = files.relative(files.locate(path, context), context.root)
    observed = (record for record in context.records if isinstance(record, Observed))
    results = [result for result in observed if result.file and result.file.path == name]
    created = (use.wrote and use.before is None for result in results if (use := result.file))
    if not context.may_edit and not any(created):
        raise Refusal("The file exists, and here you may only make new files. Choose another path.")
    seen, now = known.of_file(results, context.blobs), digest(files.encode(present))
    if seen.whole == now or not present:
        return
    if seen.digest == now and (line := seen.first_unread) in seen.cut:
        raise Refusal(f"You have not read all of the file: line {line} is too long. Use `edit`.")
    if seen.digest == now:
        raise Refusal(
            f"You have not read all of the file. Go on with offset={seen.first_unread}, "
            "or use `edit`."
        )
    if not (earlier := seen.whole or seen.digest):
        raise Refusal("The file exists and you have not read it. Read all of it, or use `edit`.")
    diff = "" if files.is_secret(path, context) else _diff_since(earlier, name, present, context)
    raise Refusal(f"The file changed since you read it. Read it again.\n{diff}".strip())


def _diff_since(blob: str, name: str, present: str, context: Context) -> str:
    try:
        earlier = files.decode(context.blobs.get(blob))
    except FileNotFoundError:  # `read` keeps no copy of a large file, or of one that holds a key
        return ""
    return diffs.unified(name, earlier, present, context.secrets, diffs.IN_THE_FILE)


def _in_format_of(before: str, text: str) -> str:
    """The model sees no BOM, line ending or stray byte, so it cannot be asked to repeat them."""
    if "\ufffd" in text and files.encode(before).decode(errors="replace") != before:
        raise Refusal("The file is not UTF-8, and \ufffd would replace its bytes. Use `edit`.")
    if "\r\n" in before:
        text = _with_endings_of(before.removeprefix(_BOM), text)
    return _BOM + text.removeprefix(_BOM) if before.startswith(_BOM) else text


def _with_endings_of(before: str, text: str) -> str:
    """A line that stays keeps its ending, and a new one takes the file's usual ending."""
    usual = "\r\n" if 2 * before.count("\r\n") > before.count("\n") else "\n"
    endings: dict[str, list[str]] = {}
    for line in reversed(before.split("\n")[:-1]):
        endings.setdefault(line.removesuffix("\r"), []).append(
            "\r\n" if line[-1:] == "\r" else "\n"
        )
    *lines, last = text.replace("\r\n", "\n").split("\n")
    return "".join(line + (endings.get(line) or [usual]).pop() for line in lines) + last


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


def _append(call: Append, context: Context) -> Observed:
    saving.mend()
    return changes.save(_plan_addition(call, context), context, "Added.")


def _plan_addition(call: Append, context: Context) -> changes.Change:
    path = files.locate(call.path, context)
    if not path.exists():
        return _plan(Write(call.path, call.content), context)
    before = files.load(path, context.root)
    changes.check_encoding(before, call.addition, before)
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
    lambda call, context: to_thread.run_sync(_append, call, context),
    lambda call, context: changes.judge(
        "write", call.path, lambda: _plan_addition(call, context), context
    ),
)
