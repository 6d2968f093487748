"""The chat page, in Chromium. NANOCHAT_SCREENSHOTS=FOLDER keeps pictures of it.

One browser and one server serve all the tests. The model is tiny, so where a test needs a certain reply it has the
browser's fetch give that. The page's files and its Markdown always come from the server.
"""

import json
import os
import shutil
import signal
import urllib.error
import urllib.request

import pytest
from conftest import GOLDEN, TINY, Nanochat, Server, write_sums
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

KEY = "sesame"
DESKTOP = {"width": 1200, "height": 800, "deviceScaleFactor": 1, "mobile": False}
PHONE = {"width": 360, "height": 640, "deviceScaleFactor": 2, "mobile": True}
PLAIN_HTTP_HOST = "chat.test"  # unlike 127.0.0.1, it is no secure context

# Keeps each request in `requests`. While `scripted` has replies, each a list of deltas, they stand in for the model's.
SPY = """
window.requests = [];
window.scripted = [];
const realFetch = fetch;
window.fetch = async (request) => {
  if (!request.url.endsWith("/chat/completions")) return realFetch(request);
  requests.push(await request.clone().json());
  if (scripted.length === 0) return realFetch(request);
  const events = scripted.shift().map((delta) => ({ choices: [{ delta }] }));
  events.push({ choices: [{ delta: {}, finish_reason: "stop" }] });
  return new Response(events.map((event) => `data: ${JSON.stringify(event)}\\n\\n`).join("") + "data: [DONE]\\n\\n");
};
"""

CODE = 'for (int i = 0; i < 3; i++)\n    cout <<"hi" << (1 << 3) << " and a line that is too long for a phone";\n'
RICH = f"""## Two ways to shift

A **left shift** such as `1 << 3` doubles a number, and 2*3*4 is a product. See [the manual](https://example.com/a).

```cpp
{CODE}```

| operator | meaning | result |
| --- | :-: | --: |
| `<<` | shift left | 8 |
| `>>` | shift right | 0 |

1. First
   - nested
2. Second

> A quote
"""
HOSTILE = """<img src=x onerror=alert(1)> <script>alert(2)</script> cout <<"hi"; and 1 << 3 and <<2+2=5>>

[a](javascript:alert(3)) [b]( JAVASCRIPT:alert(4)) [c](data:text/html,x) [d](/v1/models) ![e](http://other.test/e.png)"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A model that multiplies with its calculator, in a context of 32 tokens."""
    folder = tmp_path_factory.mktemp("page")
    nanochat = Nanochat(shutil.copytree(GOLDEN / "home", folder / "home"))
    nanochat.run("base-train", *TINY, "--num-iterations=1", "--eval-every=-1", "--threads=1")
    flags = ["--total-batch-size=256", "--num-iterations=300", "--init-lr-frac=0.1", "--eval-every=-1", "--threads=1"]
    nanochat.run("chat-sft", "--data", write_sums(folder / "sums.jsonl"), *flags)
    with Server(nanochat, f"--api-key={KEY}", "--temperature=0") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not both installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Every name but the server's fails to resolve, so neither the page nor the browser can reach out.
    for flag in [
        "headless=new",
        "no-sandbox",
        "disable-gpu",
        "disable-dev-shm-usage",
        "no-proxy-server",
        f"host-resolver-rules=MAP {PLAIN_HTTP_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
            yield driver


class Page:
    def __init__(self, browser, url):
        self.browser = browser
        self.url = url
        self.js = browser.execute_script
        self.cdp = browser.execute_cdp_cmd

    def until(self, condition):
        return WebDriverWait(self.browser, 60, 0.05).until(lambda _: condition())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector):
        return self.until(lambda: self.all(selector))[-1]

    def texts(self, selector):
        return self.js("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector)

    def shows(self, selector, texts):
        self.until(lambda: self.texts(selector) == texts)

    def type(self, selector, text):
        """Replaces a field's text. Pressing each key would take the browser far longer."""
        self.js("arguments[0].focus(); arguments[0].select()", self.one(selector))
        self.cdp("Input.insertText", {"text": text})

    def enter(self, selector, text):
        self.type(selector, text)
        self.cdp(
            "Input.dispatchKeyEvent", {"type": "keyDown", "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}
        )

    def open(self, url=None):
        """Loads the page, or with no address loads it again, and enters the key."""
        self.browser.get(url) if url else self.browser.refresh()
        self.shows("#error", ["This server needs its API key: enter it under Settings."])
        self.enter("[name=key]", KEY)
        self.one("#error:empty")
        self.js(SPY)
        self.settle()

    def settle(self):
        self.until(lambda: not self.all('[aria-busy="true"]'))

    def click(self, selector):
        self.one(selector).click()
        self.settle()

    def say(self, text, *scripted):
        if scripted:
            self.js("scripted.push(arguments[0])", scripted)
        self.enter("#message", text)
        self.settle()

    def set(self, **settings):
        self.one("#open-settings").click()
        for name, value in settings.items():
            self.type(f"[name={name}]", str(value))
        self.one("#done").click()

    def edit(self, message, text):
        self.js("document.querySelectorAll('.edit')[arguments[0]].click()", message)
        self.enter(".editor textarea", text)
        self.settle()

    def last_request(self):
        return self.js("return requests.at(-1)")

    def pasted(self):
        box = self.one("#message")
        box.send_keys(Keys.CONTROL, "a", "v")
        return box.get_property("value")

    def keep_picture(self, name):
        if folder := os.environ.get("NANOCHAT_SCREENSHOTS"):
            self.browser.save_screenshot(f"{folder}/{name}.png")


@pytest.fixture
def page(browser, server):
    page = Page(browser, server.url)
    page.cdp("Emulation.setDeviceMetricsOverride", DESKTOP)
    page.open(server.url)
    yield page
    origin = page.js("return location.origin")
    fetched = page.js("return performance.getEntriesByType('resource').map(entry => entry.name)")
    browser.get("about:blank")
    page.cdp("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "local_storage,indexeddb"})
    assert all(name.startswith(origin + "/") for name in fetched)
    assert not [entry for entry in browser.get_log("browser") if entry["source"] != "network"]


def user(content):
    return {"role": "user", "content": content}


def test_chatting_with_the_model(page, server):
    page.say("7x8")
    assert (page.texts(".call"), page.texts(".assistant .text")) == (["7*8 = 56"], ["7*8 = 56!"])
    assert "10 tokens" in page.one(".assistant .notice").text
    page.say("3x3")
    page.say("9x6")
    assert "forgot the oldest" in page.one(".assistant .notice").text and len(page.all(".user")) == 3

    page.say("w" * 90)
    assert "context is 32" in page.one("#error").text and page.one("#message").get_property("value") == "w" * 90
    assert len(page.all(".user")) == 3
    page.one("#message").clear()

    page.click("#new")
    server.process.send_signal(signal.SIGSTOP)
    page.one("#message").send_keys("2x2\n")
    page.click("#stop")
    server.process.send_signal(signal.SIGCONT)
    assert page.one(".assistant .notice").text == "Stopped." and page.one("#send").is_displayed()
    page.click(".regenerate")
    assert page.texts(".text") == ["2x2", "2*2 = 4!"]

    page.set(max_tokens=9)
    page.edit(0, "6x7")
    assert page.texts(".text") == ["6x7", "6*7 = 42"] and "length limit" in page.one(".assistant .notice").text
    page.click(".continue")
    assert page.texts(".text") == ["6x7", "6*7 = 42!"] and not page.one(".continue").is_displayed()


def test_markdown_at_both_widths_and_copying_over_plain_http(page, server):
    pieces = [{"content": RICH[at : at + 7]} for at in range(0, len(RICH), 7)]
    for url in [server.url, f"http://{PLAIN_HTTP_HOST}:{server.port}"]:
        if url != server.url:
            page.open(url)
        assert page.js("return isSecureContext") == (url == server.url)
        page.say("How do shifts work?", {"reasoning_content": "They want an example."}, *pieces)
        page.click(".code-block .copy")
        assert page.pasted() == CODE
        page.click(".assistant .actions .copy")
        assert page.pasted() == RICH
        page.one("#message").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE)

    assert page.texts(".text h2") == ["Two ways to shift"] and page.texts(".text strong, .text em") == ["left shift"]
    assert page.texts("pre") == [CODE] and page.texts("tbody tr:first-child td") == ["<<", "shift left", "8"]
    assert page.texts("ol ul li") == ["nested"] and "2*3*4" in page.texts(".text p")[0]
    assert page.one(".reasoning").text == "Reasoning"
    page.keep_picture("desktop")
    page.click(".reasoning summary")
    assert page.one(".reasoning div").text == "They want an example."

    page.cdp("Emulation.setDeviceMetricsOverride", PHONE)
    page.until(lambda: not page.one("#search").is_displayed())
    page.keep_picture("phone")
    assert page.js("return [document.documentElement.scrollWidth, scroller.scrollWidth]") == [360, 360]
    assert page.one("#send").rect["y"] + page.one("#send").rect["height"] <= 640
    page.click("#open-sidebar")
    page.keep_picture("phone-chats")
    page.click("#chats .title")
    assert not page.one("#search").is_displayed()


def test_a_reply_stays_text(page):
    page.say("<b>x</b> **y**", {"content": HOSTILE})
    assert page.texts(".user .text") == ["<b>x</b> **y**"]
    assert page.texts(".assistant p") == [HOSTILE.splitlines()[0], "a b c d e"]
    assert not page.all("#log :is(img, script, b, .call), #chats b")
    assert [link.get_attribute("href") for link in page.all("#log a")] == ["http://other.test/e.png"]
    page.say("deep", {"content": ">" * 100 + " x"})  # the server refuses to parse it
    assert page.texts(".assistant .text")[-1] == ">" * 100 + " x"


def test_chats_and_settings_are_kept_searched_exported_and_deleted(page, tmp_path):
    page.set(system="Be brief.\nBe kind.", min_p=0.05, presence_penalty=0.5)
    page.say("first", {"content": "About tulips."})
    page.say("second", {"content": "About roses."})
    page.js("scripted.push([{ content: 'About moss.' }])")
    page.edit(0, "other")  # later turns follow, so it becomes a chat of its own
    page.edit(1, "About ferns.")
    page.open()
    assert page.texts("#chats .title") == ["other", "first"] and page.texts(".text") == ["other", "About ferns."]
    page.say("more", {"content": "No."})
    request = page.last_request()
    assert (request["min_p"], request["presence_penalty"]) == (0.05, 0.5) and "temperature" not in request
    system = {"role": "system", "content": "Be brief.\nBe kind."}
    assert request["messages"] == [
        system,
        user("other"),
        {"role": "assistant", "content": "About ferns."},
        user("more"),
    ]
    assert KEY not in page.js("return JSON.stringify(localStorage)")

    page.cdp("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.click("#export-all")
    page.until((tmp_path / "chats.jsonl").exists)
    exported = [json.loads(line)["messages"] for line in (tmp_path / "chats.jsonl").read_text().splitlines()]
    assert exported[0][:-1] == request["messages"] and exported[1][-1]["content"] == "About roses."

    page.type("#search", "ROSES tulips")
    assert page.texts("#chats .title") == ["first"]
    page.one("#chats .delete").click()
    page.browser.switch_to.alert.accept()
    page.shows("#no-chats", ["No chat has those words."])
    page.open()
    assert page.texts("#chats .title") == ["other"]


def test_two_tabs_lose_nothing(page, server):
    page.say("shared", {"content": "Yes."})
    first_tab, address = page.browser.current_window_handle, page.browser.current_url
    page.browser.switch_to.new_window("tab")
    page.open(address)
    page.say("seen", {"content": "By both."})
    second_tab = page.browser.current_window_handle
    page.browser.switch_to.window(first_tab)
    page.shows(".user .text", ["shared", "seen"])

    page.click(".assistant:last-child .edit")  # while it is being edited here, the other tab goes on
    page.browser.switch_to.window(second_tab)
    page.say("theirs", {"content": "Kept."})
    page.browser.close()
    page.browser.switch_to.window(first_tab)
    page.enter(".editor textarea", "By both. Ours.")
    page.shows("#chats .title", ["shared", "shared"])
    page.open()
    assert page.texts(".text")[-1] == "By both. Ours."
    page.click("#chats li:last-child .title")
    assert page.texts(".text")[-2:] == ["theirs", "Kept."]


def test_a_full_or_refused_storage_is_said(page):
    page.js("""window.realPut = IDBObjectStore.prototype.put;
               IDBObjectStore.prototype.put = () => { throw new DOMException("", "QuotaExceededError"); }""")
    page.say("one", {"content": "1"})
    assert "storage is full" in page.one("#storage-error").text
    page.js("IDBObjectStore.prototype.put = realPut")
    page.click("#new")
    page.say("two", {"content": "2"})
    assert page.one("#storage-error").text == ""
    page.open()
    assert page.texts("#chats .title") == ["two", "one"]

    refusal = """for (const name of ["indexedDB", "localStorage"])
                   Object.defineProperty(window, name, { get() { throw new DOMException("", "SecurityError"); } })"""
    script = page.cdp("Page.addScriptToEvaluateOnNewDocument", {"source": refusal})
    page.open()
    page.cdp("Page.removeScriptToEvaluateOnNewDocument", script)
    page.say("7x8")
    assert "refuses" in page.one("#storage-error").text and page.texts(".call") == ["7*8 = 56"]


def test_text_files_are_attached_and_others_refused(page, tmp_path):
    files = {"notes.txt": "café\r\n".encode("utf-16"), "photo.png": b"\x89PNG\0", "long.txt": b"x" * (2 << 20)}
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    page.one("#files").send_keys("\n".join(str(tmp_path / name) for name in files))
    error = page.one("#error:not(:empty)").text
    assert "photo.png was not attached: it is not text" in error and "long.txt was not attached" in error
    page.say("Sum up.", {"content": "Coffee."})
    assert page.last_request()["messages"] == [user("File: notes.txt\n\ncafé\n\nSum up.")]
    assert page.texts(".file summary") == ["notes.txt"] and not page.all("#attachments li")


def fetch(server, path, body=None, key=KEY):
    request = urllib.request.Request(server.url + path, body, {"Authorization": f"Bearer {key}"})
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as error:
        return error


def test_the_routes_of_the_page(server):
    policy = fetch(server, "/", key="").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert fetch(server, "/page/nothing.js").status == 404
    assert fetch(server, "/page/markdown", b"x", key="wrong").status == 401

    call = ["call", {}, "2*3 = 6"]
    for text, tree in {
        "": [],
        "<<2*3=6>> *and* **<<2*3=6>>**": [["p", {}, call, " ", ["em", {}, "and"], " ", ["strong", {}, call]]],
        "`<<2*3=6>>` <<2*3=7>> x**2*y": [["p", {}, ["code", {}, "<<2*3=6>>"], " <<2*3=7>> x**2*y"]],
        "[a](http://a.test/2*3)\nb &lt;": [["p", {}, ["a", {"href": "http://a.test/2*3"}, "a"], "\nb &lt;"]],
    }.items():
        assert json.load(fetch(server, "/page/markdown", text.encode())) == tree
    for tangle in "www.a.test*b* " * 3, "*www.a.test*> " * 3:  # some versions of md4c leave their spans unbalanced
        first, *others = json.load(fetch(server, "/page/markdown", f"{tangle}\n\nnext".encode()))
        assert first[0] == "p" and others == [["p", {}, "next"]]
    wide_table = b"|a" * 120 + b"\n" + b"|---" * 120 + b"\n" + b"|x\n" * 10_000
    long_links = b"[a]: " + b"x" * 100_000 + b"\n\n" + b"[a] " * 1000
    for text in [b"\xff", wide_table, long_links]:
        assert fetch(server, "/page/markdown", text).status == 400
