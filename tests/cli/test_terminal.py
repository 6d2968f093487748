"""`nanochat chat` as a person uses it, through a pseudo-terminal, and its files and pipes."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import termios
import time

import pytest

CHAT = ["chat", "--source=base", "--max-tokens=4", "--threads=1"]
PASTE_ON, PASTE_OFF = "\x1b[?2004h", "\x1b[?2004l"
LOCAL_MODES = 3  # their place in what tcgetattr gives


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def say_exactly(text):
    """The random model can be made to say anything, in JSON."""
    return json.dumps({"const": text})


class Terminal:
    def __init__(self, nanochat, *flags, columns=80):
        self.file = nanochat.home / "saved.json"
        self.ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        nanochat.env |= {"TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull}
        self.process = nanochat.spawn(*flags, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)

    def read(self, until=None):
        """The screen's text up to a pattern, or else up to the program's end."""
        screen = b""
        while not (until and re.search(until, screen)):
            assert select.select([self.ours], [], [], 60)[0], screen
            try:
                screen += os.read(self.ours, 1 << 16)
            except OSError:
                assert not until, screen
                break
        return screen.decode().replace("\r\n", "\n")

    def wait_for_prompt(self):
        screen = self.read(re.escape(PASTE_ON.encode()) + rb"(You: |\.\.\.  )")
        # libedit shows the prompt before it takes over the terminal. Until then, the driver would swallow a Ctrl-C.
        deadline = time.monotonic() + 60
        while termios.tcgetattr(self.ours)[LOCAL_MODES] & termios.ICANON:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        return screen

    def enter(self, text):
        os.write(self.ours, text.encode() + b"\r")
        return self.wait_for_prompt()

    def saved(self, role=None):
        assert "Saved" in self.enter(f"/save {self.file}")
        messages = json.loads(self.file.read_text())["messages"]
        return [message["content"] for message in messages if role in (None, message["role"])]


@pytest.fixture
def terminal(nanochat):
    with Terminal(nanochat, *CHAT) as terminal:
        terminal.wait_for_prompt()
        yield terminal


def test_a_paste_or_a_block_is_one_message(terminal):
    assert terminal.enter(pasted("  one\r\ttwo é\r\rquit\r")).count("Assistant: ") == 1
    terminal.enter("a " + pasted("b\r\n\r\nc\nd") + "\x7fe")
    terminal.enter(pasted("/usr\rlib"))
    for line in ['"""', "/bye", "", 'x """doc""" y']:
        assert "Assistant" not in terminal.enter(line)
    terminal.enter('"""')
    terminal.enter('"""/think"""')
    terminal.enter("/etc/hosts is?")
    expected = [
        "  one\n\ttwo é\n\nquit",
        "a b\n\nc\ne",
        "/usr\nlib",
        '/bye\n\nx """doc""" y',
        "/think",
        "/etc/hosts is?",
    ]
    assert terminal.saved("user") == expected  # and the turns that the model forgot are among them
    os.write(terminal.ours, b"/bye\r")
    assert terminal.read().endswith(PASTE_OFF) and terminal.process.wait() == 0


def test_commands_are_not_sent_to_the_model(terminal, nanochat, tmp_path):
    (tmp_path / "notes.txt").write_text("Some notes\n")
    for typed, said in {
        "/help": "/retry",
        "/hlep": "no command /hlep: try /help",
        "/retry": "no reply to replace",
        "/stats": "no reply yet",
        "/clear now": "takes nothing",
        "/load": "takes a file's path",
        f"/load {tmp_path}/notes.txt": "notes.txt",
        f"/file {tmp_path}/absent": "No such file",
        "/set top_p 7": "from 0 to 1",
        "/set warmth 1": 'no setting "warmth"',
        "/set temperature 0": "temperature",
        "/set max-tokens=6": "max-tokens",
        "/set": "max-tokens           6",
        '/system """Be': "...",
        'brief."""': r'"Be\nbrief."',
        f"/file '{tmp_path}/notes.txt'": "next message",
    }.items():
        screen = terminal.enter(typed)
        assert said in screen.split("\n", 1)[1] and "Assistant" not in screen

    terminal.enter("hello")
    assert "reply    6 tokens" in terminal.enter("/stats")
    flags = ["--system=Be\nbrief.", "--file", tmp_path / "notes.txt", "-p", "hello", "-t", 0, "--max-tokens=6"]
    greedy = nanochat.json(*CHAT, *flags)["replies"][0]["text"]
    first = terminal.saved()
    assert first == ["Be\nbrief.", "File: notes.txt\n\nSome notes\n\nhello", greedy]
    assert "exists already" in terminal.enter(f"/save {tmp_path}/notes.txt")

    terminal.enter("/system off")
    terminal.enter("/clear")
    assert "nothing to save" in terminal.enter(f"/save {terminal.file}")
    assert "Loaded 2 messages" in terminal.enter(f"/load {terminal.file}")
    terminal.enter(f"/json {say_exactly('ok')}")
    terminal.enter("/retry")
    assert terminal.saved() == [*first[:2], '"ok"']
    terminal.enter("/json off")
    terminal.enter("/retry")
    assert terminal.saved() == first


def test_ctrl_c_empties_the_line_and_then_leaves_the_terminal_as_it_was(terminal):
    terminal.enter(pasted("never\rmind") + "\x02\x03hello")
    assert terminal.saved("user") == ["hello"]
    os.write(terminal.ours, b"\x03")
    assert PASTE_OFF in terminal.read() and terminal.process.wait() == -signal.SIGINT
    *_, modes, _, _, keys = termios.tcgetattr(terminal.ours)
    assert modes & termios.ECHO and keys[termios.VINTR] == b"\x03"


def test_a_closed_terminal_ends_the_chat(terminal):
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), terminal.ours)
    assert terminal.process.wait(timeout=60) in (0, 1)


def test_a_reply_is_wrapped_and_cannot_drive_the_terminal(nanochat):
    flags = ["generate", "--prompt=a", "--max-tokens=240", "--temperature=3", "--top-k=0", "-n", 8, "--threads=1"]
    raw = nanochat.run(*flags)
    with Terminal(nanochat, *flags, columns=30) as terminal:
        screen = terminal.read()
    assert "\x1b" in raw and "\x7f" in raw and not re.search("[\0-\b\v-\x1f\x7f-\x9f]", screen)
    assert max(len(line.expandtabs()) for line in screen.split("\n") if line.isascii()) <= 30

    def as_cat_shows(match):
        code = ord(match[0])
        return "M-" * (code > 127) + "^" + chr(code & 127 ^ 64)

    shown = re.sub("[\0-\b\v-\x1f\x7f-\x9f]", as_cat_shows, raw)
    assert re.sub("[ \t\n]", "", screen) == re.sub("[ \t\n]", "", shown)
    for word in re.split("[ \t\n]", shown):
        assert word in screen or len(word) > 30 or not word.isascii()


def prompts(nanochat, *flags, **options):
    return [reply["prompt_ids"] for reply in nanochat.json(*CHAT, *flags, **options)["replies"]]


def test_from_a_pipe_every_line_is_a_message(nanochat):
    lines = ["/help", '"""', "/save x", "/bye"]
    piped = prompts(nanochat, stdin="\nclear\n".join(lines).encode())
    assert "/help is a message" in nanochat.log
    assert piped == [prompts(nanochat, "-p", line)[0] for line in lines]


def test_files_go_with_the_first_message(nanochat, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_bytes("é\r\nb\r\n".encode("utf-16"))
    with_both = prompts(nanochat, "--file", notes, "--file=-", "-p", "Why?", stdin=b"piped\n")
    assert nanochat.log == "" and with_both == prompts(nanochat, "-p", "File: notes.txt\n\né\nb\n\npiped\n\nWhy?")
    assert prompts(nanochat, "--file=-", stdin=b"a\nb\n") == prompts(nanochat, "-p", "a\nb")
    first, second = prompts(nanochat, "--file", notes, stdin=b"x\nclear\ny\n")
    assert [first, second] == prompts(nanochat, "-p", "File: notes.txt\n\né\nb\n\nx") + prompts(nanochat, "-p", "y")

    for contents, words in {
        b"\x89PNG\0": "UTF-8",
        b"a\0b": "NUL",
        b" \n": "no text",
        b"q" * 999: "context is 256",
    }.items():
        notes.write_bytes(contents)
        nanochat.refuses(*CHAT, "--file", notes, "-p", "hi", saying=["notes.txt", words])


def test_an_unread_pipe_is_said(nanochat):
    for command in [CHAT, ["generate", "--max-tokens=1", "--threads=1"]]:
        nanochat.run(*command, "-p", "Summarize", stdin=b"the notes")
        assert "Standard input was not read" in nanochat.log
        empty, writer = os.pipe()
        os.close(writer)
        with nanochat.spawn(*command, "-p", "Summarize", stdin=empty) as process:
            assert process.communicate()[1] == b""
        os.close(empty)


def test_replies_can_be_held_to_json(nanochat, tmp_path):
    schema = {"properties": {"mood": {"enum": ["glad", "sad"]}}, "required": ["mood"], "additionalProperties": False}
    schema["type"] = "object"
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(schema), encoding="utf-8-sig")
    moods = [{"mood": "glad"}, {"mood": "sad"}]
    assert json.loads(nanochat.run(*CHAT, "--schema", path, "--max-tokens=200", "-p", "hi")) in moods
    samples = nanochat.json("generate", "--schema", json.dumps(schema), "--prompt=", "-n", 8, "--threads=1")["samples"]
    assert len(samples) == 8 and all(json.loads(sample["text"]) in moods for sample in samples)

    assert nanochat.run(*CHAT, "--any-json", "-p", "hi", "--max-tokens=60").lstrip().startswith("{")
    nanochat.run(*CHAT, "--any-json", "-p", "hi", "--max-tokens=1")
    assert "cut short by --max-tokens" in nanochat.log
    nanochat.refuses(*CHAT, "--schema", tmp_path / "absent.json", saying=["--schema", "absent.json"])
    nanochat.refuses(*CHAT, "--schema", '{"type": ', saying=["--schema"])
    nanochat.refuses(*CHAT, "--schema", path, "--any-json", saying=["either"], status=2)
