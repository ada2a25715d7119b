import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.core.repeats import MAX_VALUES, make_call

JSON = st.recursive(
    st.none() | st.integers(-2, 2) | st.sampled_from(["", "a", "1", "None", "\ud800", "a;"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=5,
)


@given(JSON, JSON)
def test_digests_are_equal_when_the_values_are(one, other):
    assert (make_call("t", one, "") == make_call("t", other, "")) == (one == other)
    assert (make_call("t", {}, one) == make_call("t", {}, other)) == (one == other)


def test_key_order_does_not_matter_but_the_tool_does():
    call = make_call("read", {"a": 1, "b": {"c": 2, "d": 3}}, "")
    assert call == make_call("read", {"b": {"d": 3, "c": 2}, "a": 1}, "")
    assert call != make_call("grep", {"a": 1, "b": {"c": 2, "d": 3}}, "")


def test_only_the_label_of_a_command_is_left_out():
    arguments = {"command": "ls", "description": "Look again"}
    assert make_call("bash", arguments, "") == make_call("bash", {"command": "ls"}, "")
    assert "description" in arguments
    assert make_call("task", {"description": "a"}, "") != make_call("task", {"description": "b"}, "")


def test_every_character_of_a_large_result_counts():
    half = "x" * 5_000_000
    assert make_call("t", {}, f"{half}a{half}") != make_call("t", {}, f"{half}b{half}")


def test_deep_nesting_is_compared():
    value = []
    for _ in range(50_000):
        value = [value]
    assert make_call("t", value, value) == make_call("t", value, value) != make_call("t", value, [value])


def test_a_value_past_the_limit_equals_nothing():
    value = [0] * (MAX_VALUES + 1)
    assert make_call("t", {}, value) != make_call("t", {}, value)


@pytest.mark.parametrize(
    ("tool", "arguments", "waits"),
    [
        ("bash", {"command": "sleep 1; cat a"}, True),
        ("browser_wait_for", {"text": "Done"}, True),
        ("ci_pollBuild", None, True),
        ("BashOutput", {"id": 1}, True),
        ("background_output", {"id": 1}, True),
        ("job", {"block": True}, True),
        ("stdin", {"yield_time_ms": 500}, True),
        ("computer", {"action": "wait"}, True),
        ("bash", {"command": "cat a", "timeout": 9000, "description": "Wait for it"}, False),
        ("run", {"cmd": "make", "yield_time_ms": 500}, False),
        ("bash", {"command": None}, False),
        ("webfetch", {"url": "a", "timeout": 30}, False),
        ("grep", {"pattern": "sleep"}, False),
        ("job", {"wait": False, "block": "a", "block_id": 3}, False),
        ("pollen_count", "wait", False),
        ("read", {"filePath": "wait"}, False),
    ],
)
def test_waits(tool, arguments, waits):
    assert make_call(tool, arguments, "").waits is waits
