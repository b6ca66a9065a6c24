"""The stated audio lag."""

import pytest

from takeover import workflows
from takeover.cli import app
from takeover.common.errors import TakeoverError
from takeover.experiment.rig.rig_config import load_rig

pytestmark = pytest.mark.usefixtures("isolated_rig")


def test_stated_audio_lag_is_stored():
    app(["calibrate", "audio", "--lag-ms", "42.5"], standalone_mode=False)
    assert load_rig().audio_lag_s == 0.0425
    assert load_rig().audio_lag_stated


@pytest.mark.parametrize("lag_ms", [-5, 0, 0.042, 4200, float("nan")])
def test_implausible_audio_lag_is_rejected(lag_ms):
    with pytest.raises(TakeoverError, match="milliseconds"):
        workflows.state_audio_lag(lag_ms)
    assert load_rig().audio_lag_s is None
