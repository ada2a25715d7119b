import inspect
import tracemalloc
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepalive_daemon.core.babble import LAG, MAX_PASSAGE, Babble


def noise(length, seed=0, letters="abcdefgh é😀\ud800"):
    return "".join(Random(seed).choices(letters, k=length))


def found_at(text, delta):
    babble = Babble()
    return next((at + delta for at in range(0, len(text), delta) if babble.feed(text[at : at + delta])), None)


def threshold(period):
    return period * max(20, -(-8000 // period))


def naive(text, periods):
    """Where the text first has repeated for long enough with one of these periods."""
    streaks = dict.fromkeys(periods, 0)
    for at, letter in enumerate(text):
        for period in periods:
            streaks[period] = streaks[period] + 1 if at >= period and text[at - period] == letter else 0
            if streaks[period] + period >= threshold(period):
                return at + 1
    return None


@pytest.mark.parametrize("period", [1, 2, 7, 255, 256, 400, 401, 1024, 1025, 4096, 4097, MAX_PASSAGE])
@pytest.mark.parametrize("lead", [0, 1000, 16_500, 100_001])
def test_it_is_found_soon_after_the_threshold_and_never_before(period, lead):
    passage = "X" + noise(period - 1, seed=1)
    due = lead + threshold(period)
    text = noise(lead)[1:] + "Y"[:lead] + passage * (threshold(period) // period + LAG)
    assert due <= found_at(text[: due + LAG], 16) <= due + LAG
    assert found_at(text[: due - 1] + "Y" * 1000, 16) is None


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 150)), min_size=2, max_size=2),
    st.integers(0, 40_000),
    st.integers(1, 300),
)
def test_repeats_inside_and_before_the_passage_do_not_hide_it(inner, lead, delta):
    passage = "".join(("X" + noise(size - 1, size)) * times + "YZ"[n] for n, (size, times) in enumerate(inner))
    period = len(passage)
    # The lead keeps the scouts busy with runs that stop just short.
    text = (
        "".join(noise(37, n) * 200 for n in range(6))[:lead] + passage * (threshold(period) // period) + passage * LAG
    )
    due = naive(text, [period])
    assert due <= found_at(text[: due + LAG], delta) < due + LAG + delta


def test_one_huge_delta_with_the_repeats_in_its_middle():
    babble = Babble()
    assert babble.feed(noise(200_000) + "again " * 1500 + noise(200_000, seed=1))
    assert babble.feed("")


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"| row {n} |{' ' * 600}|\n" for n in range(500)),
        "".join("=" * 7999 + f"<{n}>" for n in range(40)),
        "".join(noise(3000) * 19 + f"<{n}>" for n in range(8)),
    ],
    ids=["a table", "short runs", "too few rounds"],
)
def test_near_repeats_are_healthy(text):
    assert found_at(text, 50) is None


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (noise(500_000, letters="abcdefgh "), 6000),
        (("a" * 7000 + "b" + "a" * 7001 + "b" + noise(5000, letters="cd")) * 19, 70_000),
    ],
    ids=["healthy", "repetitive"],
)
def test_memory_is_small_however_long_it_streams(text, limit):
    tracemalloc.start()
    try:
        babble, most = Babble(), 0
        # Other threads of the test run allocate too, and the pieces that Babble holds are made here.
        ours = [tracemalloc.Filter(True, name) for name in (inspect.getfile(Babble), __file__)]
        for at in range(0, len(text), 100):
            assert not babble.feed(text[at : at + 100])
            most = max(most, sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(ours).traces))
    finally:
        tracemalloc.stop()
    assert most < limit
