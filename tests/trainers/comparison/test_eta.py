import pytest

from textgraft.trainers.comparison.eta import Forecast
from textgraft.trainers.comparison.plan import Arm


@pytest.mark.parametrize(("same_rows", "minutes"), [(False, 60), (True, 2)])
def test_a_fit_that_later_runs_reuse_is_not_counted_again(same_rows, minutes):
    forecast, arm = Forecast(same_rows), Arm("cbert")
    forecast.waiting = [arm] * 3
    forecast.paced(50)
    forecast.finished(arm, 1800)
    assert str(forecast) == f"About {minutes} min left, for 2 runs."
    forecast.finished(arm, 180)
    assert str(forecast) == "About 3 min left, for 1 run."
