import json
import subprocess
import sys

import pytest


def classify(*args, stdin=b""):
    command = [sys.executable, "-m", "keepalive_daemon", "classify", *args]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=60)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_one_command():
    assert classify("cd src && ls") == (0, "quick: runs only cd, ls\n", "")
    assert classify("mkdir b && make") == (0, "long: make is not known to be quick\n", "")


def test_lines_as_windows_saves_them():
    code, out, _ = classify("--jsonl", stdin=b'\xef\xbb\xbf{"command":"ls \\ud800","x":1}\r\n\r\n{"command":"make"}')
    assert code == 0
    assert [json.loads(line) for line in out.splitlines()] == [
        {"class": "quick", "why": "runs only ls"},
        {"class": "long", "why": "make is not known to be quick"},
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"ls", "is not JSON"),
        (b'{"command": 1}', 'has no "command" string'),
        (b"[]", 'has no "command" string'),
        (b'"\xe9"', "is not UTF-8"),
        (b"[" * 200_000, "is nested too deeply"),
        (b"a" * (17 << 20), "is longer than 16 MiB"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named_after_the_good_ones_are_answered(line, cause):
    code, out, error = classify("--jsonl", stdin=b'{"command": "ls"}\n' + line)
    assert (code, out.count("\n"), error.count("\n")) == (2, 1, 1)
    assert f"line 2 of stdin {cause}" in error


@pytest.mark.parametrize("args", [(), ("--jsonl", "ls")])
def test_it_takes_a_command_or_lines(args):
    code, _, error = classify(*args)
    assert code == 2
    assert "either" in error
