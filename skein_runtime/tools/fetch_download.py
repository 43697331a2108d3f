"""From a URL to its text, within limits of time and size. Slow to import, as an HTTP client is."""

import codecs
import re
import sys
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path

import anyio
import httpx2
import webencodings
from attrs import frozen

from skein_core.clips import one_line
from skein_runtime.config.proxies import proxy_for
from skein_runtime.routing import Router
from skein_runtime.tools.tool import Refusal

DOWNLOAD_TIMEOUT, CONVERSION_TIMEOUT = 20, 15  # seconds
MARKDOWN_SECONDS = 3.0  # of processor time, after which the bare text has to do
MAX_BYTES = 3_000_000  # after decompression
MAX_REDIRECTS = 10
HEAD_BYTES = 2048  # by which text is told from binary data, and its encoding is found
HEADERS = {
    "User-Agent": "Skein",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip",
}
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_TEXT_TYPE = re.compile(r"^text/|json|xml$|javascript|yaml|toml")
_DECLARED = re.compile(rb"""(?i)<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""")
# Browsers read these two as their supersets.
_SUPERSETS = {"gbk": "gb18030", "euc-jp": "euc_jis_2004"}


class NotFetched(Exception):
    """The message is for the model."""


@frozen
class Document:
    url: str  # where the redirects led
    text: str
    cut: str = ""  # why its end is missing
    failure: str = ""  # the HTTP status, if that is an error


def parse(text: str) -> httpx2.URL:
    """Raises `Refusal` for what is not to be fetched."""
    try:
        url = httpx2.URL(text.strip())
        named = bool(url.host and re.fullmatch(r"[a-z0-9_.:-]+", host_of(url)))
        usable = named and url.scheme in ("http", "https") and 0 <= (url.port or 0) < 65536
    except (httpx2.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise Refusal(f"{one_line(text, 200)!r} is not a URL that starts with https:// or http://.")
    if url.userinfo:
        raise Refusal("`fetch` sends no user name or password, and the URL holds one.")
    return url.copy_with(fragment=None)


def host_of(url: httpx2.URL) -> str:
    """In one spelling for rules, and in ASCII, so that no host can pass for another."""
    return url.raw_host.decode().lower().rstrip(".")


async def download(url: httpx2.URL, may_visit: Callable[[str], bool]) -> Document:
    """`may_visit` is asked about each other host that a redirect leads to."""
    approved, body, response, cut = host_of(url), bytearray(), None, ""
    try:
        with anyio.fail_after(DOWNLOAD_TIMEOUT):
            # A bare transport keeps no cookie, reads no .netrc and follows no redirect.
            async with Router() as transport:
                for _ in range(MAX_REDIRECTS + 1):
                    request = httpx2.Request("GET", url, headers=HEADERS)
                    async with aclosing(await transport.handle_async_request(request)) as response:
                        if not response.has_redirect_location:
                            cut = await _read(response, body)
                            break
                    url = _redirected(url, response.headers["location"])
                    if host_of(url) != approved and not may_visit(host_of(url)):
                        raise NotFetched(
                            f"It redirects to another host. To ask the user for that, fetch {url}"
                        )
                else:
                    raise NotFetched(f"It still redirects after {MAX_REDIRECTS} redirects.")
    except TimeoutError:
        cut = f"{host_of(url)} did not finish in {DOWNLOAD_TIMEOUT} s"
    except (httpx2.RequestError, OSError) as error:
        cut = f"the request to {host_of(url)} failed ({_cause(error)})"
    if response is None or (cut and not body):
        proxy = proxy_for(url)
        route = f" It went through the proxy in {proxy.source}." if proxy else ""
        raise NotFetched(f"Nothing arrived: {cut}.{route}")
    text = _decoded(response, bytes(body))
    if _is_html(response, text):
        text = await _as_markdown(text)
    if len(text) > MAX_BYTES:
        text, cut = text[:MAX_BYTES], f"it is over {MAX_BYTES:,} characters"
    status = f"HTTP {response.status_code} {one_line(response.reason_phrase, 60)}".strip()
    return Document(str(url), text, cut, "" if response.is_success else status)


def _redirected(url: httpx2.URL, location: str) -> httpx2.URL:
    try:
        return parse(str(url.join(location)))
    except (Refusal, httpx2.InvalidURL, ValueError):
        where = one_line(location, 200)
        raise NotFetched(f"It redirects to {where!r}, which `fetch` does not follow.") from None


async def _read(response: httpx2.Response, body: bytearray) -> str:
    """Fills `body`, which so outlasts a timeout. Returns why it stopped early, if it did."""
    async for chunk in response.aiter_bytes():
        had_head = len(body) >= HEAD_BYTES
        body += chunk
        if len(body) >= HEAD_BYTES and not had_head:
            _decoded(response, bytes(body[:HEAD_BYTES]))  # so that no binary file is downloaded
        if len(body) > MAX_BYTES:
            del body[MAX_BYTES:]
            return f"it is over {MAX_BYTES:,} bytes"
    return ""


def _decoded(response: httpx2.Response, body: bytes) -> str:
    """The content decides what is binary, since servers call TypeScript a video."""
    encoding, kind = _encoding(response, body[:HEAD_BYTES]), _media_type(response)
    head = encoding.incrementaldecoder("replace").decode(body[:HEAD_BYTES])
    garbled = "\ufffd" in head and not _TEXT_TYPE.search(kind)
    if garbled or "\0" in head or head.startswith("%PDF-"):
        raise NotFetched(f"It is binary ({kind or 'of no stated type'}); `fetch` reads only text.")
    return encoding.decode(body, "replace")[0].removeprefix("\ufeff")


def _encoding(response: httpx2.Response, head: bytes) -> codecs.CodecInfo:
    marks = {codecs.BOM_UTF8: "utf-8", codecs.BOM_LE: "utf-16le", codecs.BOM_BE: "utf-16be"}
    names = [name for mark, name in marks.items() if head.startswith(mark)]
    names.append(response.charset_encoding or "")
    if head.lstrip().startswith(b"<") and (declared := _DECLARED.search(head)):
        names.append(declared[1].decode().lower().replace("utf-16", "utf-8"))  # it read as ASCII
    known = next(filter(None, map(webencodings.lookup, names)), webencodings.UTF8)
    return codecs.lookup(_SUPERSETS[known.name]) if known.name in _SUPERSETS else known.codec_info


def _media_type(response: httpx2.Response) -> str:
    return one_line(response.headers.get("content-type", "").partition(";")[0].lower(), 80)


def _is_html(response: httpx2.Response, text: str) -> bool:
    if kind := _media_type(response):
        return kind in _HTML_TYPES
    return text[:HEAD_BYTES].lstrip().lower().startswith(("<!doctype html", "<html"))


async def _as_markdown(html: str) -> str:
    program = Path(__file__).with_name("fetch_markdown.py")
    command = [sys.executable, "-P", str(program), str(MAX_BYTES + 1), str(MARKDOWN_SECONDS)]
    with anyio.move_on_after(CONVERSION_TIMEOUT):
        content = html.encode(errors="replace") or b" "
        ran = await anyio.run_process(command, input=content, check=False, start_new_session=True)
        if ran.returncode:
            said = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise NotFetched(f"Its HTML could not be made into Markdown: {one_line(said, 200)}")
        return ran.stdout.decode()
    raise NotFetched(f"Its HTML could not be made into Markdown in {CONVERSION_TIMEOUT} s.")


def _cause(error: BaseException) -> str:
    if isinstance(error, httpx2.ConnectError) and "All connection attempts" in str(error):
        return "no connection could be made"
    return one_line(str(error), 200) or type(error).__name__
