from tests.faults.faults import FAULTS
from tests.faults.run import run


def test_one_fault_of_every_kind_loses_and_repeats_nothing():
    assert run(seed=1, faults=len(FAULTS), setups=["one-model", "replay"]).keys() == FAULTS.keys()
