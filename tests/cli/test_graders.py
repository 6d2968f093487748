"""Graders for chat-eval and chat-rl, and the file of replies."""

import csv
import shutil
import signal
import time
from pathlib import Path

import pytest
from conftest import GOLDEN, Nanochat
from test_data import jsonl
from test_rl import SMALL, make_guesser, read_lines

HOSTILE = "=1+1 $(touch pwned) `touch pwned` '\"; \x1b[2J é\nnext"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A model that replies to a, b, c and d with a digit."""
    home = tmp_path_factory.mktemp("graders") / "home"
    shutil.copytree(GOLDEN / "home", home)
    nanochat = Nanochat(home)
    make_guesser(nanochat)
    return nanochat


def problems_in(folder, records):
    path = folder / "problems.jsonl"
    path.write_bytes(jsonl(records))
    return ["--data", path, "--threads=1"]


def test_each_rule_marks_the_same_replies_its_own_way(tuned, tmp_path):
    replies = tmp_path / "replies.jsonl"
    tuned.run("chat-eval", *problems_in(tmp_path, [{"question": "a", "answer": "x"}]), "-m", 1, "--replies", replies)
    digit = read_lines(replies)[0]["reply"]
    data = problems_in(tmp_path, [{"question": "a", "answer": answer} for answer in (digit, f"{digit}.0", "9")])
    for rule, marks in {"auto": [1, 1, 0], "exact": [1, 0, 0], "contains": [1, 0, 0], "json": [1, 1, 0]}.items():
        result = tuned.json("chat-eval", *data, "-m", 1, "--grader", rule, "--replies", replies)
        assert [line["mark"] for line in read_lines(replies)] == marks
        assert result["results"] == {"Custom": pytest.approx(sum(marks) / 3)}
    assert "1 of 3 replies are wrong" in tuned.log and "  answer: 9" in tuned.log


def test_replies_keep_the_files_order_and_stay_text(tuned, tmp_path):
    questions = [HOSTILE, *(f"q{i}" for i in range(8))]
    data = problems_in(tmp_path, [{"question": question, "answer": "-x"} for question in questions])
    tuned.run("chat-eval", *data, "-m", 2, "-n", 2, "--replies", tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["prompt"] for row in rows[::2]] == ["'" + HOSTILE, *questions[1:]]
    assert [(row["problem"], row["sample"]) for row in rows[:3]] == [("1", "1"), ("1", "2"), ("2", "1")]
    assert {(row["answer"], row["mark"]) for row in rows} == {("'-x", "0")}
    assert "=1+1" in tuned.log and "\x1b" not in tuned.log
    tuned.refuses("chat-eval", *data, "--replies", data[1], saying=["would replace"], status=2)
    tuned.refuses("chat-eval", *data, "--replies", tmp_path, saying=["not a regular file"])


def test_a_command_gets_json_on_standard_input_and_gives_any_number(tuned, tmp_path):
    data = problems_in(tmp_path, [{"question": HOSTILE, "answer": "yes"}, {"question": "b"}])
    command = "tee -a seen.jsonl | grep -q yes && echo 0.75 || echo ' -0.25 '"
    result = tuned.json("chat-eval", *data, "-m", 1, "--grader-command", command, "--replies=r.jsonl", cwd=tmp_path)
    assert result["results"] == {"Custom": 0.25}
    seen = {line["messages"][0]["content"]: line for line in read_lines(tmp_path / "seen.jsonl")}
    assert {question: line["answer"] for question, line in seen.items()} == {HOSTILE: "yes", "b": None}
    written = read_lines(tmp_path / "r.jsonl")
    assert [(line["reply"], line["mark"]) for line in written] == [
        (seen[HOSTILE]["reply"], 0.75),
        (seen["b"]["reply"], -0.25),
    ]
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize(
    "command, words",
    [
        ("echo 1; exit 3", "status 3"),
        ("true", "printed nothing"),
        ("echo True", "printed: True"),
        ("echo 1; echo 2", "one number"),
        ("echo nan", "one number"),
        ("yes", "more than the limit"),
        ("kill -9 $$", "signal 9"),
    ],
)
def test_a_faulty_command_is_an_error(tuned, tmp_path, command, words):
    data = problems_in(tmp_path, [{"question": "a", "answer": "1"}])
    flags = ["-m", 1, "--grader-command", command, "--replies", tmp_path / "r.csv"]
    tuned.refuses("chat-eval", *data, *flags, saying=["--grader-command", '"a"', words])
    assert [path.name for path in tmp_path.iterdir()] == ["problems.jsonl"]


def has_ended(pid_file):
    status = Path(f"/proc/{pid_file.read_text().strip()}/stat")
    for _ in range(500):
        try:
            if status.read_text().rsplit(")", 1)[1].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.02)
    return False


def test_a_command_that_hangs_is_killed_with_its_children(tuned, tmp_path):
    data = problems_in(tmp_path, [{"question": "a", "answer": "1"}])
    flags = ["chat-eval", *data, "-m", 1, "--grader-command", "sleep 600 & echo $! >child; wait"]
    child = tmp_path / "child"
    with tuned.spawn(*flags, cwd=tmp_path) as process:
        while process.poll() is None and not (child.exists() and child.read_text()):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert b"interrupted" in process.communicate()[1]
    assert has_ended(child)
    tuned.refuses(*flags, "--grader-timeout=0.3", saying=["did not end within 0.3 seconds"], cwd=tmp_path)
    assert has_ended(child)


def test_wrong_calls_and_answers_that_no_reply_could_match(tuned, tmp_path):
    data = problems_in(tmp_path, [{"question": "a", "answer": "{oops"}])
    tuned.refuses("chat-eval", *data, "--grader=json", saying=["problems.jsonl", "be JSON", "{oops"])
    tuned.refuses("chat-rl", *data, "--grader=number", saying=["problems.jsonl", "have a number", "{oops"])
    tuned.refuses("chat-rl", *data, "--grader=exact", "--grader-command=true", saying=["not both"], status=2)
    tuned.refuses("chat-eval", "--grader=exact", saying=["needs --data"], status=2)
    tuned.refuses("chat-rl", *data, "--num-iterations=0", saying=["--num-iterations"], status=2)


def test_rl_learns_from_fractional_rewards_with_no_answers(tuned, tmp_path):
    data = problems_in(tmp_path, [{"question": question} for question in "abcd"])
    command = """case $(cat) in *'"reply": "3"'*) echo 0.5;; *) echo 0.125;; esac"""
    flags = ["chat-rl", *data, *SMALL, "--max-new-tokens=1", "--max-seq-len=5", "--eval-every=-1", "--init-lr-frac=1"]
    flags += ["--num-iterations=8", "--examples-per-step=2"]
    result = tuned.json(*flags, "--grader-command", command, "--overwrite", "--rollouts", tmp_path / "log")
    assert {(line["text"] == "3", line["reward"]) for line in read_lines(tmp_path / "log")} == {
        (True, 0.5),
        (False, 0.125),
    }
    assert result["step_rewards"][0] < 0.3 < 0.4 < result["step_rewards"][-1]
    tuned.refuses(*flags, "--grader-command=echo 1", saying=["grader differs"])


def test_rl_says_when_no_problem_has_both_right_and_wrong_replies(tuned, tmp_path):
    data = problems_in(tmp_path, [{"question": question, "answer": "never"} for question in "abcd"])
    flags = ["chat-rl", *data, *SMALL, "--num-iterations=3", "--eval-every=-1", "--overwrite"]
    assert tuned.json(*flags, "--grader=contains")["step_rewards"] == [0, 0, 0]
    assert tuned.log.count("no problem has both right and wrong replies") == 2
    tuned.refuses(*flags[:-1], saying=["grader differs"])
