import re
from pathlib import Path

import numpy as np
import pytest

from tessera import choreo

PAGE = (Path(__file__).parents[2] / "docs/choreography.md").read_text()


@pytest.mark.parametrize("scheduler", [*choreo.SCHEDULERS, "all"])
def test_the_documented_json_runs_under_every_scheduler(scheduler):
    program = choreo.load(re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)[0].encode())
    y = program.run(scheduler=scheduler).outputs["y"]
    assert np.array_equal(y.ravel(), np.minimum(np.arange(2048), 127))
