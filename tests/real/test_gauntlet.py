import subprocess
import sys

import pytest

pytestmark = pytest.mark.real


@pytest.mark.parametrize("generation", ["1", "2"])
def test_gauntlet(generation, request):
    line = [sys.executable, "-m", "tests.rig.gauntlet", generation]
    result = subprocess.run(line, cwd=request.config.rootpath, capture_output=True, text=True)
    assert result.stdout.endswith("faults 20/20, healthy 16/16\n"), result.stdout + result.stderr
