from tests.faults.faults import FAULTS
from tests.faults.run import run


def test_one_fault_of_every_kind_loses_and_repeats_nothing():
    dealt = run(seed=1, faults=len(FAULTS), learner="goowe", setups=["one-model"])
    assert dealt.keys() == FAULTS.keys()
