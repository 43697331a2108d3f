"""`fetch`, against real HTTP on loopback. 127.0.0.1 and localhost serve as two hosts."""

import gzip
import json
import re
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest
import trustme

from skein_core import events as e
from skein_core import fold, render
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.tools import fetch, fetch_download
from skein_runtime.tools.fetch_markdown import ONLY_TEXT
from tests.llm.detours import Proxy
from tests.runtime.tools.file_tools import KEY, MASK, Unit

PAGE = """<!DOCTYPE html><title>Guide</title><style>p {}</style><script>track()</script>
<nav><a href="/">Home</a></nav><h1>Größe</h1><form><p>Set max_size, see <a href="api.html">API</a>
<ul><li>one<li>two</ul></form><p><img alt="chart" src="data:image/png;base64,AAAA"></p>
<pre><code class="language-py">if a &lt; b:\n    pass</code></pre>"""
MARKDOWN = (
    "Guide\n\n# Größe\n\nSet max_size, see [API](api.html)\n\n- one\n- two\n\n![chart]()\n\n"
    "```py\nif a < b:\n    pass\n```"
)


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests, self.closing = {}, [], threading.Event()

    def add(self, path, body=b"", kind="text/plain", status=200, host="127.0.0.1", **headers):
        """`body` may be a generator of chunks."""
        self.pages[path] = status, headers | ({"Content-Type": kind} if kind else {}), body
        return f"http://{host}:{self.server_port}{path}"

    def stalling(self, *chunks):
        yield from chunks
        self.closing.wait()

    def handle_error(self, *_):
        pass  # the client hangs up on purpose


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        status, headers, body = self.server.pages[self.path]
        if status is None:
            return self.server.closing.wait()
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        body = body.encode() if isinstance(body, str) else body
        for chunk in [body] if isinstance(body, bytes) else body:
            self.wfile.write(chunk)


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def get(workspace):
    unit, fetcher = Unit(workspace), fetch.tool()
    return lambda url, **more: unit.run(fetcher, url=url, **more)


class Answers:
    def __init__(self, *answers):
        self.answers = list(answers)

    async def approve(self, question):
        return e.ApprovalAnswered(self.answers.pop(0))


def of(kind, agent):
    return [record for record in agent.records if isinstance(record, kind)]


def work(workspace, *urls, operation="general", **options):
    steps = [call("fetch", url=url) if isinstance(url, str) else url for url in urls]
    with Agent(ScriptedModel([*steps, "Done."]), workspace, **options) as agent:
        agent.run_sync("Look it up", operation=operation)
    return agent


def endless():
    while True:
        yield b"and so on\n" * 1000


def test_a_session_reads_a_page_as_markdown_and_replays_without_the_site(workspace, site):
    url = site.add("/guide", PAGE, "Text/HTML")
    model = ScriptedModel([call("fetch", url=f"{url}#top"), "Done."])
    with Agent(model, workspace, allow=["fetch:127.0.0.1"]) as agent:
        agent.engine.workspace.permissions.mode = "read-only"
        agent.run_sync("What does the guide say?")
    assert [(r.text, r.status) for r in of(e.Observed, agent)] == [(MARKDOWN, "ok")]
    site.pages.clear()
    with Agent(ScriptedModel([]), workspace, session=agent.session) as reopened:
        last = of(e.ModelReplied, reopened)[-1]
        tape = render(fold(record for record in reopened.records if record.seq < last.seq))
    assert tape.digest == last.tape and any(MARKDOWN in m.text for m in tape.messages)
    assert len(site.requests) == 1


def test_each_host_is_asked_about_and_always_stores_only_that_host(workspace, site):
    first, other = site.add("/?q=1", "here"), site.add("/b", "there", host="localhost")
    loud = other.replace("http://localhost", "HTTP://LocalHost")
    agent = work(workspace, first, first, first, loud, user=Answers("once", "always", "no"))
    questions = [(q.subject, q.rules) for q in of(e.ApprovalAsked, agent)]
    assert questions == [(first, ("fetch:127.0.0.1",))] * 2 + [(other, ("fetch:localhost",))]
    assert len(site.requests) == 3
    later = work(workspace, first, other)
    assert [result.status for result in of(e.Observed, later)] == ["ok", "refused"]


def test_a_redirect_to_another_host_is_followed_only_once_that_is_allowed(workspace, site):
    other = site.add("/there", "arrived", host="localhost")
    site.add("/next", status=301, Location=other)
    start = site.add("/start", status=302, Location="next")
    agent = work(workspace, start, other, start, user=Answers("always", "always"))
    stopped, _, followed = of(e.Observed, agent)
    assert stopped.status == "error" and stopped.text.endswith(f"fetch {other}")
    assert [question.subject for question in of(e.ApprovalAsked, agent)] == [start, other]
    assert followed.text == f"[Redirected to {other}]\narrived" and len(site.requests) == 6


def test_a_denied_host_is_not_reached_under_yes_nor_by_a_redirect(workspace, site):
    denied = site.add("/there", "arrived", host="LocalHost")
    start = site.add("/start", status=302, Location=denied)
    agent = work(workspace, denied, start, yes=True, deny=["fetch:localhost"])
    assert [result.status for result in of(e.Observed, agent)] == ["refused"] * 2
    assert len(site.requests) == 1


@pytest.mark.parametrize("place", ["file:///notes.txt", "http://me:pw@127.0.0.1/", "http://[x"])
def test_a_redirect_to_what_is_no_plain_web_address_is_not_followed(get, site, place):
    result = get(site.add("/", status=302, Location=place))
    assert result.status == "error" and "does not follow" in result.text


@pytest.mark.parametrize(
    "url", ["", "x.test/a", "file:///a", "http://", "http://a b/", "http://*/", "http://a:99999"]
)
def test_what_is_no_web_address_is_refused_before_any_question(workspace, url):
    agent = work(workspace, url)
    assert "is not a URL" in of(e.Observed, agent)[0].text and not of(e.ApprovalAsked, agent)


def test_a_host_that_looks_like_another_is_shown_in_ascii(workspace):
    question = Unit(workspace).judge(fetch.tool(), url="https://Bücher.test./a")
    assert question.rules == ("fetch:xn--bcher-kva.test",)


def test_no_key_cookie_or_login_is_sent(workspace, site, home):
    (home / ".netrc").write_text("default login me password secret")
    end = site.add("/end", "ok")
    start = site.add("/", status=307, Location=end, Set_Cookie="id=1")
    agent = work(workspace, start, end, end.replace("//", "//me:pw@"), yes=True, secrets=[KEY])
    sent = {name for headers in site.requests for name in headers}
    assert sent == {"Host", "User-Agent", "Accept", "Accept-Encoding"}
    assert [result.status for result in of(e.Observed, agent)] == ["ok", "ok", "refused"]


@pytest.mark.parametrize(
    ("kind", "body", "text"),
    [
        ("application/json", '{"a": "<b>é</b>"}', '{"a": "<b>é</b>"}'),
        ("video/mp2t", "let a = 1\n", "let a = 1\n"),
        ("text/markdown", "\ufeffa\r\n\r\n\x1b[2Jb\rc", "a\n\nb\nc"),
        ("text/plain; Charset=ISO-8859-1", b"\x93caf\xe9\x94", "“café”"),
        ("text/plain; charset=punycode", "é", "é"),
        ("text/plain; charset=nonsense", b"a\xff", "a\ufffd"),
        ("text/plain", "日本".encode("utf-16"), "日本"),
        ("", "<html><meta charset='Shift_JIS'><b>日本</b>".encode("sjis"), "**日本**"),
        ("text/plain; charset=Shift_JIS", "①髙".encode("cp932"), "①髙"),
        ("text/plain; charset=EUC-JP", b"\xad\xa1", "①"),
        ("text/plain; charset=gb2312", "镕€𠀀".encode("gb18030"), "镕€𠀀"),
        ("text/plain; charset=euc-kr", "똠".encode("cp949"), "똠"),
        ("text/plain; charset=us-ascii", b"\x93", "“"),
        ("text/html", "", fetch._NO_TEXT),
    ],
)
def test_text_arrives_whatever_its_type_and_encoding(get, site, kind, body, text):
    assert get(site.add("/", body, kind)) == e.Observed(text)


def test_a_long_page_is_read_in_parts_with_one_request_and_one_question(workspace, site):
    text = "".join(f"line {n}\n" for n in range(3000)) + KEY * 1000
    url, unit, fetcher = site.add("/", text), Unit(workspace), fetch.tool()
    assert unit.judge(fetcher, url=url, offset=5)
    parts, offset = [], 0
    while offset is not None:
        result = unit.run(fetcher, url=url, offset=offset).text
        assert len(result) < unit.context.limit and not unit.judge(fetcher, url=url, offset=5)
        part, _, note = result.partition("\n[More follows")
        parts.append(part)
        offset = int(re.search(r"offset=(\d+)", note)[1]) if note else None
    assert "".join(parts) == text.replace(KEY, MASK) and parts[0].endswith("\n")
    assert len(site.requests) == 1 and unit.judge(fetcher, url=url)
    assert "lower `offset`" in unit.refusal(fetcher, url=url, offset=10**9)


def test_an_endless_page_and_one_that_unpacks_to_a_huge_one_are_cut(get, site):
    packed = gzip.compress(b"a" * 10_000_000) * 100
    for url in (site.add("/a", endless()), site.add("/b", packed, Content_Encoding="gzip")):
        assert get(url).text.endswith("[The page's end is missing: it is over 3,000,000 bytes.]")


@pytest.mark.parametrize("head", [b"\x89PNG\r\n\x1a\n", b"%PDF-1.7\n", b"PK\3\4\0\0"])
def test_binary_data_is_refused_at_its_start(get, site, head):
    for body in (head, site.stalling(head + b"a" * 3000)):
        result = get(site.add("/", body, "application/octet-stream"))
        assert result.status == "error" and "binary (application/octet-stream)" in result.text


def test_a_slow_page_gives_what_has_arrived(get, site, monkeypatch):
    monkeypatch.setattr(fetch_download, "DOWNLOAD_TIMEOUT", 1)
    late = "127.0.0.1 did not finish in 1 s"
    assert get(site.add("/a", status=None)) == e.Observed(f"Nothing arrived: {late}.", "error")
    begun = get(site.add("/b", site.stalling(b"Once")))
    assert begun.text == f"Once\n[The page's end is missing: {late}.]"


def test_html_too_deep_or_too_large_for_markdown_comes_as_bare_text(get, site, monkeypatch):
    deep = get(site.add("/a", "<div>" * 5000 + "<script>x</script>déep", "text/html"))
    assert deep.text == f"{ONLY_TEXT}déep"
    monkeypatch.setattr(fetch_download, "MARKDOWN_SECONDS", 0.001)
    large = get(site.add("/b", "<p>a <b>b</b> c<p>d" * 5000, "text/html"))
    assert large.text.startswith(f"{ONLY_TEXT}a b c\nd\na b c")


def test_html_that_takes_too_long_is_given_up(get, site, monkeypatch):
    monkeypatch.setattr(fetch_download, "CONVERSION_TIMEOUT", 0.01)
    result = get(site.add("/", PAGE * 5000, "text/html"))
    assert result == e.Observed("Its HTML could not be made into Markdown in 0.01 s.", "error")


def test_endless_redirects_end(get, site):
    result = get(site.add("/", endless(), status=302, Location="/"))
    assert result == e.Observed("It still redirects after 10 redirects.", "error")


def test_a_failure_names_its_cause(get, site):
    missing = get(site.add("/a", "gone" * 1000, status=404))
    assert missing == e.Observed("gone" * 250 + "\nHTTP 404 Not Found", "error")
    torn = get(site.add("/b", "half", Content_Length="100"))
    assert torn.text.startswith("half\n[The page's end is missing: the request to 127.0.0.1 failed")
    with Site() as closed:
        url = closed.add("/")
    assert "no connection could be made" in get(url).text


def test_an_interrupt_ends_a_request(workspace, site):
    async def interrupted(agent):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: agent.run("Go", operation="general"))
            while not site.requests:
                await anyio.sleep(0.01)
            agent.interrupt()

    model = ScriptedModel([call("fetch", url=site.add("/", status=None))])
    with Agent(model, workspace, yes=True) as agent:
        anyio.run(interrupted, agent)
    assert [result.status for result in of(e.Observed, agent)] == ["interrupted"]


@pytest.mark.parametrize("kind", ["http", "socks5"])
def test_the_proxy_settings_hold_except_for_this_machine(get, site, monkeypatch, kind):
    with Proxy(kind) as proxy:
        monkeypatch.setenv("http_proxy", f"{kind}://{proxy.address}")
        assert get(site.add("/", "far", host="docs.test")).text == "far"
        assert get(site.add("/", "near")).text == "near" and proxy.hosts == ["docs.test"]
        proxy.shutdown()
    monkeypatch.setenv("http_proxy", "gopher://me:secret@proxy.test")
    result = get(site.add("/", host="docs.test"))
    assert "http_proxy is not a usable address" in result.text and "secret" not in result.text


def test_https_needs_a_trusted_certificate(get, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site() as site:
        site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.002,), daemon=True).start()
        url = site.add("/", "private", Content_Length="7").replace("http", "https")
        assert "certificate" in get(url).text.lower()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert get(url).text == "private"
        site.shutdown()


@pytest.mark.parametrize("network", [False, True])
def test_a_sandbox_has_fetch_only_with_the_network(workspace, site, network):
    if subprocess.run("bwrap --bind / / true", shell=True, capture_output=True).returncode:
        pytest.skip("needs bubblewrap")
    agent = work(workspace, site.add("/", "ok"), sandbox=True, network=network, yes=True)
    assert ("fetch" in agent.state.tools, len(site.requests)) == (network, network)


def test_fetch_adds_little_to_a_request_and_loads_nothing_at_launch():
    spec = fetch.tool().spec
    assert len(spec.description + json.dumps(spec.parameters)) < 160
    code = "import sys, skein_runtime.agent; print({'httpx2', 'bs4'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
