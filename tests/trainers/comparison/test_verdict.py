import pytest

from textgraft.trainers.comparison.verdict import verdict


def method(outcome, mean=0.0, half=0.01, **more):
    gain = {"mean": mean, "low": mean - half, "high": mean + half, "detectable": 2 * half}
    scores = {"macro_f1": 0.5, "dev_accuracy": 0.9, "against": {}}
    return scores | {"outcome": outcome, "difference": gain} | more


def said(methods=(), baseline=(), recommended="none", **more):
    none = {"accuracy": 0.8, "macro_f1": 0.5, "dev_accuracy": 0.8, "final_loss": 0.1}
    results = {
        "methods": {"none": none | dict(baseline), **dict(methods)},
        "recommended": {"method": recommended},
        "protocol": "fair",
        "worthwhile": 0.02,
        "class_shares": [0.5, 0.5],
        "majority_accuracy": 0.5,
        "failed": {},
        "earlier": [],
        "cautions": [],
    }
    return verdict(results | more)


def test_no_gain_is_told_from_too_little_data():
    assert said({"eda": method("no gain"), "aeda": method("too little data", half=0.06)}) == [
        "Nothing is shown to beat the baseline.",
        "No gain that matters: eda. 2 points or more are ruled out.",
        "Too little data to say: aeda. The smallest gain that these runs could detect is 12.0 "
        "points. More --seeds lower that, as far as the number of rows allows.",
        "Recommended, on dev alone: no augmentation. No method clearly leads it there.",
    ]


def test_a_winner_that_does_not_beat_its_control_is_called_out():
    against = {"duplicate": method("", 0.005)["difference"], "x": method("", 0.03)["difference"]}
    assert said({"eda": method("better", 0.05, against=against)}, recommended="eda") == [
        "eda beats the baseline: +5.0 (+4.0 to +6.0) points. It is not shown to beat the control "
        "duplicate: +0.5 (-0.5 to +1.5).",
        "Recommended, on dev alone: eda, with 90.0% against 80.0% for the baseline.",
    ]


@pytest.mark.parametrize(("outcome", "words"), [("worse", "worse"), ("no gain", "not shown")])
def test_a_recommendation_that_test_does_not_bear_out_says_so(outcome, words):
    assert words in said({"eda": method(outcome)}, recommended="eda")[-1]


def test_a_baseline_that_only_guesses_the_commonest_label_gets_warnings():
    text = " ".join(
        said(
            {"eda": method("no gain", macro_f1=0.7)},
            {"accuracy": 0.96, "final_loss": 0.168},
            class_shares=[0.96, 0.04],
            majority_accuracy=0.96,
        )
    )
    assert "under-trained" in text and "commonest label, which scores 96.0%" in text
    assert "By macro-F1, untested, eda leads: 70.0% against 50.0%" in text


def test_the_papers_protocol_is_labelled():
    assert "the papers' protocol" in said(protocol="paper")[-2]
