"""What `edit` and `write` share: a change is worked out, shown for approval, and then saved."""

import os
import re
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

from attrs import frozen
from msgspec.structs import replace

from skein_core.events import ApprovalAsked, FileUse, Observed
from skein_runtime.permissions.policy import BY_THE_MODE
from skein_runtime.store import secret_values
from skein_runtime.store.secrets import MASK
from skein_runtime.tools import diffs, files, saving, syntax
from skein_runtime.tools.tool import Context, Refusal

# For the user, who is asked before the file changes.
_IN_THE_CALL = "`skein log SESSION --json` has the whole call."
# As Python, Ruby and XML files state their encoding.
_DECLARED = re.compile(r"""(?:#.*\n)?(?:#|<\?xml)[^\n>]*?coding[:=][ \t]*["']?([\w.-]+)""")
_UTF8 = re.compile(r"(?i)utf[-_]?8.*")


@frozen
class Change:
    path: str  # as the model gave it
    before: str | None  # None where there is no file yet
    after: str
    sent_text: tuple[str, str]  # old and new as the model sent them; shown for a secret file

    def diff(self, context: Context, rest: str) -> str:
        name = files.relative(files.locate(self.path, context), context.root)
        secret = files.is_secret(self.path, context)
        before, after = self.sent_text if secret else (self.before or "", self.after)
        return diffs.unified(name, before, after, context.secrets, rest)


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
    tool: str, path: str, plan: Callable[[], Change], context: Context
) -> ApprovalAsked | None:
    asked = files.named(path, context)
    question = context.permissions.for_file(tool, asked, writes=True)
    if question is None:
        return None
    try:
        return replace(question, diff=plan().diff(context, _IN_THE_CALL))
    except (Refusal, OSError):
        if question.reason.endswith(BY_THE_MODE):
            raise  # nobody needs to be asked about an edit that cannot be made
        return question  # no diff: the error would reveal the file before it is approved


def save(change: Change, context: Context, summary: str) -> Observed:
    path = files.locate(change.path, context)
    before = None if change.before is None else files.encode(change.before)
    after = files.encode(change.after)
    files.check_size(len(after))
    # The mode counts even for root, whom the system would let write.
    if before is not None and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise Refusal("The file is read-only. Ask the user whether it may be changed.")

    # Whatever else can fail comes before the file is touched.
    diff = change.diff(context, diffs.IN_THE_FILE)
    if fault := syntax.fault(path, after):
        summary += f" The file is {fault}."
        if before and syntax.fault(path, before):
            summary += " It did not parse before either."
    name, blob = files.relative(path, context.root), context.blobs.put(after)
    replaced = None if before is None else context.blobs.put(before)
    missing = [*takewhile(lambda folder: not folder.exists(), path.parents)]
    if before is None:
        saving.create(path, after)
    else:
        overwrite(path, before, after)
    mode, *folders = (each.stat().st_mode for each in (path, *missing))
    use = FileUse(name, blob, wrote=True, before=replaced, mode=mode, new_folders=tuple(folders))
    return Observed(summary, file=use, diff=diff)


def overwrite(path: Path, before: bytes, after: bytes) -> None:
    """The file keeps its owner, mode and links, and is never left half written."""
    if not saving.replace(path, before, after):
        raise Refusal("The file changed just now. Read it again.")
