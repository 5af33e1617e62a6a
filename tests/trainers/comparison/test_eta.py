import pytest

from textgraft.trainers.comparison.eta import Eta
from textgraft.trainers.comparison.plan import Arm


@pytest.mark.parametrize(("same_rows", "minutes"), [(False, 60), (True, 2)])
def test_a_fit_that_later_runs_reuse_is_not_counted_again(same_rows, minutes):
    eta, arm = Eta(same_rows), Arm("cbert")
    eta.waiting = [arm] * 3
    eta.paced(50)
    eta.finished(arm, 1800)
    assert str(eta) == f"About {minutes} min left, for 2 runs."
    eta.finished(arm, 180)
    assert str(eta) == "About 3 min left, for 1 run."
