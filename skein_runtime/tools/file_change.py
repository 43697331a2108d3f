"""What the tools that write share: a change is worked out, shown for approval, and then saved."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

from attrs import evolve, frozen
from msgspec.structs import replace

from skein_core.events import ApprovalAsked, FileUse, Observed
from skein_runtime.permissions.policy import BY_THE_MODE
from skein_runtime.store import secret_values
from skein_runtime.store.secrets import MASK
from skein_runtime.tools import diffs, files, saving, syntax
from skein_runtime.tools.notebooks import Notebook, text_of
from skein_runtime.tools.tool import Context, Refusal

# For the user, who is asked before the file changes.
_IN_THE_CALL = "`skein log SESSION --json` has the whole call."
# As Python, Ruby and XML files state their encoding.
_DECLARED = re.compile(r"""(?:#.*\n)?(?:#|<\?xml)[^\n>]*?coding[:=][ \t]*["']?([\w.-]+)""")
_BOM = "\ufeff"
_UTF8 = re.compile(r"(?i)utf[-_]?8.*")


@frozen
class Change:
    path: str  # as the model gave it
    before: str | None  # None where there is no file yet
    after: str | None  # None deletes it
    sent_text: tuple[str, str]  # old and new as the model sent them; shown for a secret file
    mode: int | None = None  # of a new file that was moved here

    def diff(self, context: Context, rest: str) -> str:
        path = files.locate(self.path, context)
        before, after = (text_of(path, side or "") for side in (self.before, self.after))
        before, after = self.sent_text if files.is_secret(self.path, context) else (before, after)
        name = files.relative(path, context.root)
        return diffs.unified(name, before, after, context.secrets, rest)


def of_text(change: Change, alter: Callable[[str], str], context: Context) -> Change:
    """Apply `alter` to the text that `read` shows. For a notebook, that is the cells' text."""
    assert change.after is not None
    if notebook := Notebook.parse(files.locate(change.path, context), change.after):
        return evolve(change, after=notebook.with_text(alter(notebook.text)))
    return evolve(change, after=alter(change.after))


def as_whole_file(text: str, before: str | None, context: Context) -> str:
    """The content to save when the model gives a file's whole text."""
    text = with_keys_restored(text, before or "", context)
    files.check_size(len(text))
    if before is None:
        return text
    check_encoding(before, text, text)
    return in_format_of(before, text)


def in_format_of(before: str, text: str) -> str:
    """The model sees no BOM, line ending or stray byte, so it cannot be asked to repeat them."""
    if "\ufffd" in text and files.encode(before).decode(errors="replace") != before:
        raise Refusal("The file is not UTF-8, and \ufffd would replace its bytes. Edit a part.")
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


def with_keys_restored(text: str, original: str, context: Context) -> str:
    """New text for a file, with the file's own keys in place of their masks."""
    context.secrets.found(secret_values.in_text(original))  # a resumed session may not know them
    text = context.secrets.unmask(text, original)
    if unknown := set(MASK.findall(text)) - set(MASK.findall(original)):
        raise Refusal(
            f"{min(unknown)} stands for a key that this file does not hold. "
            "Refer to the key by its environment variable, or leave it for the user to fill in."
        )
    return text


def check_encoding(before: str, sent: str, after: str) -> None:
    """What the model sends is saved as UTF-8, which shares only ASCII with other encodings."""
    if sent.isascii() or before.startswith("\ufeff"):
        return
    if stray := re.search("[\udc80-\udcff]", before):
        line = before.count("\n", 0, stray.start()) + 1
        cause = f"is not UTF-8 (line {line} has the byte 0x{ord(stray[0]) - 0xDC00:X})"
    elif (declared := _DECLARED.match(after[:1000])) and not _UTF8.fullmatch(declared[1]):
        cause = f"declares the encoding {declared[1]}, not UTF-8"
    else:
        return
    raise Refusal(
        f"The file {cause}, so text outside ASCII cannot be matched or put in. Keep to ASCII, or "
        "use `iconv` in `bash` once you know its encoding."
    )


def judge(
    tools: Mapping[str, str], plan: Callable[[], Sequence[Change]], context: Context
) -> ApprovalAsked | None:
    """One question for all the files. `tools` names, for each path, the tool whose rules hold."""
    for_file = context.permissions.for_file
    asked = (
        for_file(tool, files.named(path, context), writes=True) for path, tool in tools.items()
    )
    if not (questions := [*filter(None, asked)]):
        return None
    question = ApprovalAsked(
        questions[0].tool,
        ", ".join(each.subject for each in questions),
        "; ".join(each.reason for each in questions),
        rules=tuple(rule for each in questions for rule in each.rules),
    )
    try:
        return replace(question, diff="".join(each.diff(context, _IN_THE_CALL) for each in plan()))
    except (Refusal, OSError):
        if all(each.reason.endswith(BY_THE_MODE) for each in questions):
            raise  # nobody needs to be asked about an edit that cannot be made
        return question  # no diff: the error would reveal the file before it is approved


def save(plan: Sequence[Change], context: Context, summaries: Sequence[str]) -> Observed:
    """Save all the changes or none. Every other step that can fail runs before the first write."""
    steps = [_step(change, context) for change in plan]
    diff = "".join(change.diff(context, diffs.IN_THE_FILE) for change in plan)
    text = "\n".join(map(str.__add__, summaries, map(_note_on_syntax, steps)))
    blobs = [[s if s is None else context.blobs.put(s) for s in (x.before, x.after)] for x in steps]
    made = [[*takewhile(lambda folder: not folder.exists(), x.place.parents)] for x in steps]
    if not saving.take(steps):
        raise Refusal("The file changed just now. Read it again.")
    uses = []
    for step, (before, after), folders in zip(steps, blobs, made, strict=True):
        mode = step.mode if after is None else step.place.stat().st_mode
        use = FileUse(files.relative(step.place, context.root), after or "", wrote=True)
        new_folders = tuple(folder.stat().st_mode for folder in folders)
        uses.append(replace(use, before=before, mode=mode or 0, new_folders=new_folders))
    return Observed(text, file=uses[0], other_files=tuple(uses[1:]), diff=diff)


def _step(change: Change, context: Context) -> saving.Step:
    path, mode = files.locate(change.path, context), change.mode
    before, after = (s if s is None else files.encode(s) for s in (change.before, change.after))
    files.check_size(len(after or b""), files.most_bytes(path))
    # The mode counts even for root, whom the system would let write.
    if before is not None:
        mode = path.stat().st_mode
        if not (mode & 0o222 and os.access(path, os.W_OK)):
            name = files.quoted(change.path)
            raise Refusal(f"{name} is read-only. Ask the user whether it may be changed.")
    return saving.Step(os.fsencode(path), before, after, mode)


def _note_on_syntax(step: saving.Step) -> str:
    if not (fault := step.after and syntax.fault(step.place, step.after)):
        return ""
    was_broken = step.before and syntax.fault(step.place, step.before)
    return f" The file is {fault}." + (" It did not parse before either." if was_broken else "")
