import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepalive_daemon.core.repeats import Repeat, Steps, make_call


def call(name, result=""):
    return make_call(name, {}, result)


def play(steps):
    watched = Steps()
    return [watched.add(calls, now) for now, calls in enumerate(steps)]


@pytest.mark.parametrize("period", range(1, 6))
def test_a_cycle_is_a_loop_from_its_fourth_round_on(period):
    seen = play([[call("first")]] + [[call(f"t{n}")] for n in range(period)] * 50)
    assert not any(seen[: 4 * period])
    assert seen[4 * period :] == [Repeat(n // period, period, 1, False) for n in range(4 * period, 50 * period + 1)]


def test_a_cycle_of_six_is_not_one():
    assert not any(play([[call(name)] for name in "abcdef"] * 10))


def test_parallel_calls_may_come_in_any_order_but_keep_their_results():
    a, b = call("a", 1), call("b", 2)
    assert play([[a, b], [b, a]] * 2)[-1] == Repeat(4, 1, 0, False)
    assert play([[a, b]] * 3 + [[call("a", 2), call("b", 1)]])[-1] == Repeat(4, 1, 0, True)


def test_a_poll_becomes_a_loop_when_its_answer_stops_changing():
    seen = play([[call("a", min(n, 5))] for n in range(9)])
    assert seen[-2:] == [Repeat(8, 1, 0, True), Repeat(4, 1, 5, False)]


def test_one_wait_makes_the_whole_cycle_a_poll():
    assert play([[call("sleep")], [call("look")]] * 4)[-1] == Repeat(4, 2, 0, True)


def test_a_short_cycle_inside_a_long_one_does_not_restart_the_count():
    rounds = [repeat.rounds for repeat in play([[call(name)] for name in "aaaab" * 8])[19:]]
    assert rounds == sorted(rounds)


def test_memory_does_not_grow():
    steps = Steps()
    for n in range(5000):
        steps.add([call("a", n)], n)
    assert len(pickle.dumps(steps)) < 1000


def naive(history):
    for poll in (False, True):
        keys = [name if poll else (name, result) for name, result in history]
        found = []
        for period in range(1, 6):
            length = max(
                n for n in range(len(keys) + 1) if keys[len(keys) - n :][period:] == keys[len(keys) - n :][:-period]
            )
            if length >= 4 * period and (poll or all(name != "wait" for name, _ in history[-period:])):
                found.append((-length, period))
        if found:
            length, period = -min(found)[0], min(found)[1]
            return Repeat(length // period, period, len(keys) - length, poll)
    return None


STEP = st.tuples(st.sampled_from(["a", "b", "wait"]), st.integers(0, 1))


@settings(max_examples=200)
@given(st.lists(st.tuples(st.lists(STEP, min_size=1, max_size=6), st.integers(1, 6)), max_size=3))
def test_it_agrees_with_a_search_of_the_whole_history(stretches):
    history = [step for cycle, rounds in stretches for step in cycle * rounds]
    assert play([[call(*step)] for step in history]) == [naive(history[: n + 1]) for n in range(len(history))]
