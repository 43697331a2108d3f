"""`apply_patch`: several changes to several files, all of them or none."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from anyio import to_thread
from attrs import evolve, frozen
from msgspec.structs import replace

from skein_core.arguments import about
from skein_core.events import ApprovalAsked, Observed
from skein_runtime.tools import edit, file_change, files, patch_format, saving
from skein_runtime.tools.file_change import Change
from skein_runtime.tools.patch_format import Hunk, Misfit, Section
from skein_runtime.tools.tool import Arguments, Context, Refusal, typed_tool

NAME = "apply_patch"
_TRAINED_ON_IT = re.compile(r"(?i)\bgpt-?(4\.1|[5-9]|oss)|codex")


@frozen
class Patch:
    input: str = about("The whole patch")


def suits(model: str) -> bool:
    return _TRAINED_ON_IT.search(model) is not None


def single_calls(tool: str, arguments: Arguments) -> list[tuple[str, Arguments]]:
    """A patch as one `edit` or `write` for each file, for rules and hooks. Others stay whole."""
    calls: list[tuple[str, Arguments]] = []
    with suppress(Refusal):  # the tool refuses that too
        for each in patch_format.parse(str(arguments.get("input"))) if tool == NAME else ():
            old, new = each.text("-"), each.text("+")
            if each.action != "Add":
                calls.append(("edit", {"path": each.path, "old": old, "new": new}))
            if each.action != "Update" or each.moves_to:
                calls.append(("write", {"path": each.moves_to or each.path, "content": new}))
    return calls or [(tool, arguments)]


def _apply(call: Patch, context: Context) -> Observed:
    saving.repair()
    plan = _plan(patch_format.parse(call.input), context)
    return file_change.save(plan, context, [*map(_summary, plan)])


def _summary(change: Change) -> str:
    verb = "Created" if change.before is None else "Deleted" if change.after is None else "Edited"
    return f"{verb} {files.quoted(change.path)}."


def _plan(sections: list[Section], context: Context) -> list[Change]:
    """A later section finds a file as the earlier ones left it."""
    plan: dict[Path, Change] = {}

    def present(name: str) -> Change:
        if name.endswith("/"):
            raise Refusal("The path names a folder.")
        if (path := files.locate(name, context)) not in plan:
            text = files.load(path, context.root) if path.exists() else None
            plan[path] = Change(name, text, text, ("", ""))
        return plan[path]

    for section in sections:
        try:
            for change in _changes_by(section, present, context):
                plan[files.locate(change.path, context)] = change
        except (Refusal, OSError) as refusal:
            raise Refusal(f"No file was changed. {files.quoted(section.path)}: {refusal}") from None
    if changed := [change for change in plan.values() if change.before != change.after]:
        return changed
    raise Refusal("The patch changes nothing.")


def _changes_by(
    section: Section, present: Callable[[str], Change], context: Context
) -> list[Change]:
    now = evolve(present(section.path), sent_text=(section.text("-"), section.text("+")))
    if section.action == "Add":
        if now.after is not None:
            raise Refusal("The file exists. Use `*** Update File`.")
        return [
            evolve(now, after=file_change.as_whole_file(section.text("+"), now.before, context))
        ]
    path, named = files.locate(section.path, context), files.named(section.path, context)
    if now.after is None:
        raise files.missing(path, context.root)
    if (section.action == "Delete" or section.moves_to) and named.is_symlink():
        raise Refusal("It is a link. Remove or move that in `bash`.")
    if section.action == "Delete":
        return [evolve(now, after=None)]
    now = file_change.of_text(now, lambda text: _updated(section, text, context), context)
    if section.moves_to in ("", section.path):
        return [now]
    if (target := present(section.moves_to)).after is not None:
        raise Refusal(f"{files.quoted(section.moves_to)} exists.")
    if files.is_secret(section.path, context):
        raise Refusal("It may hold secrets, which its name guards. Move it in `bash`.")
    mode = path.stat().st_mode if path.exists() else None
    return [evolve(now, after=None), evolve(target, after=now.after, mode=mode)]


def _updated(section: Section, text: str, context: Context) -> str:
    def unmasked(hunk: Hunk) -> Hunk:
        rows = file_change.with_keys_restored("\n".join(hunk.rows), text, context)
        return evolve(hunk, rows=rows.split("\n"))

    hunks = [*map(unmasked, section.hunks)]
    try:
        after = patch_format.applied(hunks, text)
    except Misfit as misfit:
        problem = f"Hunk {misfit.number} {misfit.problem}."
        if misfit.problem == patch_format.ABSENT and not files.is_secret(section.path, context):
            old = "\n".join(hunks[misfit.number - 1].side("-"))
            problem += f" {edit.closest_text_hint(text, old, 'the hunk', context)}"
        raise Refusal(problem) from None
    added = (row for hunk in hunks for row in hunk.rows if row.startswith("+"))
    file_change.check_encoding(text, "".join(added), after)
    return after


def _judge(call: Patch, context: Context) -> ApprovalAsked | None:
    sections = patch_format.parse(call.input)
    tools = {each.path: "write" if each.action == "Add" else "edit" for each in sections}
    tools |= {each.moves_to: "write" for each in sections if each.moves_to}
    question = file_change.judge(tools, lambda: _plan(sections, context), context)
    return question and replace(question, tool=NAME)


APPLY_PATCH = typed_tool(
    NAME,
    "Change files with a patch, which applies whole or not at all. Between `*** Begin Patch` and "
    "`*** End Patch` stand sections: `*** Add File: PATH` with lines that start with +; "
    "`*** Delete File: PATH`; `*** Update File: PATH`, then perhaps `*** Move to: PATH`, then "
    "hunks. A hunk is `@@`, or `@@ ` and the line that opens its class or function, and then lines "
    "that start with a space, - or +. Give about three unchanged lines around each change.",
    "edit",
    Patch,
    lambda call, context: to_thread.run_sync(_apply, call, context),
    _judge,
)
