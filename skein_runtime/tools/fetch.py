"""`fetch`: a web page as Markdown, a part at a time, from hosts that the user allows."""

import glob
from importlib import import_module
from typing import TYPE_CHECKING

from anyio import to_thread
from attrs import evolve, frozen

from skein_core.clips import one_line
from skein_core.events import ApprovalAsked, Observed
from skein_runtime.shell.output import plain
from skein_runtime.tools.tool import Context, Refusal, Tool, typed_tool

if TYPE_CHECKING:
    from skein_runtime.tools.fetch_download import Document

NAME = "fetch"
MAX_KEPT = 4  # long pages
NOTES_ROOM = 700  # characters of a result left for its id and its notes
ERROR_PAGE = 1_000  # characters shown of what comes with an HTTP error
_NO_TEXT = "[The page has no text. If it needs JavaScript, `fetch` cannot read it.]"


@frozen
class Fetch:
    url: str
    offset: int = 0


def tool() -> Tool:
    fetcher = _Fetcher()
    return typed_tool(
        NAME, "Read a web page as Markdown.", "reading", Fetch, fetcher.run, fetcher.judge
    )


class _Fetcher:
    """Keeps the latest long pages, so that reading on needs no request and no new approval."""

    def __init__(self) -> None:
        self._kept: dict[str, Document] = {}

    def judge(self, call: Fetch, context: Context) -> ApprovalAsked | None:
        from skein_runtime.tools.fetch_download import host_of, parse

        if call.offset < 0:
            raise Refusal("`offset` counts characters from 0.")
        url = parse(call.url)
        host = host_of(url)
        if not context.permissions.for_tool(NAME, host) or (call.offset and str(url) in self._kept):
            return None
        # The whole URL is shown, since that is what the host gets to know.
        reason, rule = f"{host} would be sent this request", f"{NAME}:{glob.escape(host)}"
        return ApprovalAsked(NAME, str(url), reason, rules=(rule,))

    async def run(self, call: Fetch, context: Context) -> Observed:
        # In a thread, since the import takes long enough to freeze a screen.
        await to_thread.run_sync(import_module, "skein_runtime.tools.fetch_download")
        from skein_runtime.tools.fetch_download import NotFetched, download, parse

        url, room = parse(call.url), max(context.limit - NOTES_ROOM, ERROR_PAGE)
        page = self._kept.pop(str(url), None)
        if page is None or not call.offset:
            try:
                page = await download(url, lambda to: not context.permissions.for_tool(NAME, to))
            except NotFetched as error:
                return Observed(plain(str(error)), "error")
            # Masked as a whole, since a key could lie across two parts.
            text = plain(page.text.replace("\r\n", "\n").replace("\r", "\n"))
            page = evolve(page, text=context.secrets.mask(text))
        heading = "" if page.url == str(url) else f"[Redirected to {one_line(page.url, 200)}]\n"
        if page.failure:
            return Observed(
                plain(f"{heading}{page.text[:ERROR_PAGE].rstrip()}\n{page.failure}"), "error"
            )
        if len(page.text) > room:
            self._kept = dict([*self._kept.items(), (str(url), page)][-MAX_KEPT:])
        return Observed(plain(heading + _part(page, call.offset, room)))


def _part(page: "Document", start: int, room: int) -> str:
    text, end = page.text, start + room
    if start and start >= len(text):
        raise Refusal(f"The page has only {len(text):,} characters. Give a lower `offset`.")
    notes = []
    if end < len(text):
        end = text.rfind("\n", start + room // 2, end) + 1 or end
        notes.append(f"[More follows, of {len(text):,} characters: go on with offset={end}.]")
    if page.cut:
        notes.append(f"[The page's end is missing: {page.cut}.]")
    return "\n".join([text[start:end] if text.strip() else _NO_TEXT, *notes])
