import pytest

from tests.rig.model import ScriptedModel

from .stage import Stage


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def stage(request):
    with ScriptedModel() as model, Stage(request.param, model) as stage:
        yield stage
