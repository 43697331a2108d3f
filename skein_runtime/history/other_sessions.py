"""Where else in a workspace there is something to undo or redo."""

from contextlib import suppress
from pathlib import Path

from skein_core.journal.codec import journal_path
from skein_core.journal.reading import JournalError, read_journal
from skein_runtime.history.ledger import Direction, Ledger
from skein_runtime.store import sessions


def pointer(direction: Direction, root: Path, own: Path) -> str:
    """A sentence about the latest such session besides `own`, or nothing."""
    for folder in sessions.folders(Path(journal_path(str(root)))):
        with suppress(JournalError):
            if folder != own and Ledger(read_journal(folder)).next(direction):
                command = f"skein undo {folder.name}{' --redo' * (direction == 'redo')}"
                title = sessions.overview(folder).title
                return f" `{command}` goes on with another session of this workspace: {title}"
    return ""
