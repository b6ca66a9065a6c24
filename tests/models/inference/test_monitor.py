import subprocess
import sys

import pytest

from support.studies import make_study
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.recording.predictions import Prediction, format_predictions

PREDICTION = Prediction(
    10.0,
    {"tot=fast": 0.25, "tot=slow": 0.75, "tot_s": 1.5, "tot_s_from": 1.0, "tot_s_to": 2.0, "act_1": 3, "act_1_from": 2},
)


def test_recent_prediction_is_displayed():
    assert format_predictions(PREDICTION.get_values_at(11.0)) == {"tot": "slow (75%)", "tot_s": "1.5 s (1.0 to 2.0)"}


def test_stale_prediction_is_displayed_as_unknown():
    assert format_predictions(PREDICTION.get_values_at(14.0)) == {"tot": "unknown", "tot_s": "unknown"}


def test_remote_monitor_requires_rig_host(tmp_path):
    with pytest.raises(TakeoverError, match=r"recording\.monitor_host: also set recording\.rig_host"):
        workflows.monitor(make_study(tmp_path, recording={"monitor_host": "analysis-pc"}))


def test_missing_model_names_the_training_command(tmp_path):
    with pytest.raises(TakeoverError, match="takeover train --model cogformer"):
        workflows.monitor(make_study(tmp_path), "cogformer")


def test_monitor_does_not_import_torch():
    script = "import sys, takeover.models.inference.monitor; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
