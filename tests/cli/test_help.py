"""What the program says of itself: help, examples, suggestions, the man page and completions."""

import re
import shlex
import subprocess

import pytest
from conftest import TESTS


@pytest.fixture
def bare(nanochat, tmp_path):
    """No files, network, pip or plugin, and a device that needs one: a right call soon fails, with status 1."""
    empty = tmp_path / "empty"
    empty.mkdir()
    sanitizers = {name: value for name, value in nanochat.env.items() if name.endswith("SAN_OPTIONS")}
    nanochat.env = sanitizers | {"HOME": empty, "PATH": empty, "HF_HUB_OFFLINE": "1", "NANOCHAT_DEVICE": "xla-cpu"}
    return nanochat


def listed(text, heading):
    """The first word of each indented line after the heading."""
    block = re.search(rf"^{heading}.*\n+((?:  .*\n)+)", text, re.M)
    return [line.split()[0].rstrip(",") for line in block[1].splitlines()] if block else []


@pytest.fixture
def helps(bare):
    """The help of every command and subject."""
    found = {command: bare.run(command, "--help") for command in listed(bare.run("--help"), "Usage")}
    for command, text in list(found.items()):
        found |= {f"{command} {subject}": bare.run(command, subject, "--help") for subject in listed(text, "Subjects")}
    assert {"dataset", "chat", "bench", "bench loader", "install tpu"} <= set(found)
    return found


def assert_parses(nanochat, line):
    words = shlex.split(re.sub(r"--device[ =]\S+", "--device=xla-cpu", line), comments=True)
    with nanochat.spawn(*words[words.index("nanochat") + 1 :], cwd=nanochat.env["HOME"]) as process:
        log = process.communicate(b"", timeout=600)[1]
    failed_plainly = process.returncode == 1 and log.splitlines()[-1].startswith(b"nanochat ")  # no sanitizer's report
    assert process.returncode == 0 or failed_plainly, f"{line}: {log.decode()}"


def completions(nanochat, *words, status=0):
    return [line.split("\t")[0] for line in nanochat.run("--complete", *words, status=status).splitlines()]


def test_version(bare):
    version = re.search(r"project\(nanochat VERSION (\S+)", (TESTS.parent / "CMakeLists.txt").read_text())[1]
    assert bare.run("--version") == f"nanochat {version}\n"


def test_every_help_has_an_example_that_parses(bare, helps):
    for command, text in helps.items():
        example = text.split("Example:\n")[1].splitlines()[0]
        assert f"nanochat {command}" in example
        assert_parses(bare, example)
    assert bare.run("help", "bench", "infer") == helps["bench infer"]
    with pytest.raises(AssertionError, match="--dept"):
        assert_parses(bare, "nanochat base-train --dept 4")


def test_the_docs_have_every_command_and_their_calls_parse(bare, helps):
    table = (TESTS.parent / "docs/commands.md").read_text()
    assert [command for command in helps if f"| `{command.split()[0]}" not in table] == []
    pages = [TESTS.parent / "README.md", *(TESTS.parent / "docs").glob("*.md")]
    text = "".join(page.read_text() for page in pages).replace("\\\n", "")
    calls = {call for call in re.findall(r"^(?:build/)?(nanochat .*)", text, re.M) if not re.search("[$|<>&]", call)}
    assert len(calls) > 10
    for call in calls:
        assert_parses(bare, call)


def test_every_mistyped_command_and_flag_gets_a_suggestion(bare, helps):
    for command, text in helps.items():
        *before, last = command.split()
        bare.refuses(*before, last[0] + last, saying=[f"did you mean {last}?"], status=2)
        if not listed(text, "Subjects"):
            flag = max(listed(text, "Flags"), key=len)
            bare.refuses(*command.split(), flag[:3] + flag[4:], saying=[f"did you mean {flag}?"], status=2)
    bare.refuses("--verison", saying=["did you mean --version?"], status=2)
    bare.refuses("gen", saying=["did you mean generate?"], status=2)
    bare.refuses("chat", "--temp=0", saying=["did you mean --temperature?"], status=2)
    bare.refuses("frobnicate", saying=["nanochat --help"], status=2)


def test_the_man_page_has_every_flag(bare, helps):
    man = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n"]
    page = subprocess.run(man, input=bare.run("--man"), capture_output=True, text=True, check=True)
    assert page.stderr == ""
    parts = re.split(r"^   nanochat (.*)\n", page.stdout, flags=re.M)
    sections = {name: " ".join(body.split()) for name, body in zip(parts[1::2], parts[2::2], strict=True)}
    assert set(sections) == set(helps)
    for command, text in helps.items():
        lines = [line for line in text.splitlines() if line.startswith("  ")]
        for line in lines[:1] if listed(text, "Subjects") else lines:
            assert " ".join(line.split()) in sections[command]


def test_completions_have_every_flag(bare, helps):
    assert completions(bare, "") == [command for command in helps if " " not in command]
    for command, text in helps.items():
        assert completions(bare, *command.split(), "") == (listed(text, "Subjects") or listed(text, "Flags"))


@pytest.mark.parametrize(
    "line, expected",
    [
        ("chat-", ["chat-sft", "chat-dpo", "chat-rl", "chat-eval"]),
        ("--v", ["--version"]),
        ("base_train --depth 4 --window", ["--window-pattern"]),
        ("base-train --depth ", []),
        ("bench in", ["infer"]),
        ("chat -i ", ["base", "sft", "dpo", "rl"]),
        ("chat --device c", ["cpu", "cuda"]),
        ("chat --source=s", ["--source=sft"]),
        ("chat --source=sft --js", ["--json"]),
        ("nothing --", []),
    ],
)
def test_completions_of_words_and_values(bare, line, expected):
    assert completions(bare, *line.split(" ")) == expected


def test_paths_are_left_to_the_shell(bare):
    assert completions(bare, "base-train", "--data", "b", status=1) == []
    assert completions(bare, "chat", "--model=b", status=1) == []
