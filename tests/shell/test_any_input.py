import shlex
import subprocess
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepalive_daemon.core.shell import classify
from keepalive_daemon.text import printable

MIB = 1 << 20
PIECES = [
    *("echo ", " marked ", "marked", "$(marked)", "`marked`", ";marked", "\nmarked", "<(marked)", "a", "x=", "é"),
    *(" ", "\t", "\r", "\n", ";", "|", "&&", '"', "'", "\\", "\\\n", "#", "$", "`", "$(", "(", ")", "!", "<<<"),
    *("${x:-", "${x#", "}", "{ ", "$'", "[[ ", " ]]", " =~ ", " == ", "$((", "))"),
    *(" <<E\n", " <<'E'\n", " <<-E\n", "\nE\n"),
]
PROGRAMS = ["sed ", "awk ", "git ", "find ", "xargs ", "env ", "timeout ", "sh ", "tail ", "-c ", "-I", "-exec ", "--"]
NESTINGS = ["ls && {}", "{} | cat", "( {} )", "echo $( {} )", "cat <( {} )", "if true; then {}; fi", 'a="$( {} )"']


@settings(max_examples=1500)
@given(st.lists(st.sampled_from([*PIECES, *PROGRAMS, "\ud800", "\U0010ffff"]) | st.text(max_size=3), max_size=15))
def test_any_text_gets_one_printable_line(pieces):
    why = classify("".join(pieces)).why
    assert 0 < len(why) < 200
    assert why == printable(why)


@given(
    st.sampled_from(["ls", "make", "rm a", "sleep 1", "tail -f a"]),
    st.lists(st.sampled_from([*NESTINGS, "sh -c"]), max_size=5),
)
def test_nesting_changes_nothing(inner, nestings):
    command = inner
    for nesting in nestings:
        command = f"sh -c {shlex.quote(command)}" if nesting == "sh -c" else nesting.format(command)
    got, wanted = classify(command), classify(inner)
    assert (got.quick, got.mutates, got.sleeps) == (wanted.quick, wanted.mutates, wanted.sleeps)


def test_bash_runs_no_unknown_program_in_a_quick_command(tmp_path):
    random = Random(1)
    texts = {"echo " + "".join(random.choices(PIECES, k=random.randint(2, 6))) for _ in range(30_000)}
    quick = sorted(text for text in texts if "marked" in text and classify(text).quick)
    assert len(quick) > 500
    commands = [*quick, "echo $(marked)"]  # the last one shows that a run is noticed
    script = "PATH=/nonexistent\nmarked() { echo $n >> ran; }\n" + "".join(
        f"n={n}; (eval {shlex.quote(command)})\n" for n, command in enumerate(commands)
    )
    (tmp_path / "script").write_text(script, encoding="utf-8")
    subprocess.run(["bash", "script"], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    assert [commands[int(n)] for n in (tmp_path / "ran").read_text().split()] == commands[-1:]


def test_the_size_limit_is_in_bytes():
    assert classify("echo " + "a" * (MIB - 5)).quick
    assert classify("echo " + "a" * (MIB - 4)).why == "is larger than 1 MiB"
    assert classify("echo " + "é" * (MIB // 2)).why == "is larger than 1 MiB"


def test_large_but_plain_commands_are_read():
    assert classify("cat > a <<'END'\n" + "f(x); $y | z\n" * 70_000 + "END").quick
    assert classify("ls && " * 1000 + "ls").quick
    assert classify("echo $(" * 400 + "ls" + ")" * 400).quick


@pytest.mark.parametrize("unit", ["ls|", "(", "$(", "${", '"$(', "[", "`", "a=(", "cat <<A ", "env ", "eval ", ")"])
@pytest.mark.parametrize("size", [20_000, MIB])
def test_text_that_is_costly_to_parse_is_long(unit, size):
    assert not classify(unit * (size // len(unit))).quick


def test_odd_characters():
    assert classify("echo \ud800 {\U0010ffff").quick
    assert not classify("ls\0").quick
    assert classify("échø").why == "échø is not known to be quick"
