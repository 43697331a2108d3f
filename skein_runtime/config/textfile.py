"""Reading a file that a person wrote for Skein: settings, instructions, skills."""

from pathlib import Path

from skein_runtime.errors import SkeinError


def read_text(path: Path, most: int) -> str:
    """At most `most` characters of UTF-8, with or without a BOM or CRLF."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(most + 1)
    except OSError as error:
        raise SkeinError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise SkeinError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > most:
        raise SkeinError(f"{path} is over the limit of {most:,} characters. Shorten it.")
    return text
