from contextlib import ExitStack
from functools import partial

import pytest

from .harness import Bench


@pytest.fixture
def make_bench():
    with ExitStack() as stack:
        yield partial(Bench, stack)


@pytest.fixture
def bench(make_bench):
    return make_bench()
