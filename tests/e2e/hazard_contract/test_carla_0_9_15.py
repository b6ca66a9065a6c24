import pytest

from support.hazard_contract import HazardContract, run_carla_rehearsal

pytestmark = [pytest.mark.carla, pytest.mark.real_data, pytest.mark.slow]


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    return run_carla_rehearsal(tmp_path_factory.mktemp("rehearsal"), "0.9.15")


class TestHazardContract(HazardContract):
    pass
