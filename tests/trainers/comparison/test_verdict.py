import pytest

from textgraft.trainers.comparison.verdict import verdict


def method(outcome, mean=0.0, half=0.01, rival="none", **more):
    gain = {"mean": mean, "low": mean - half, "high": mean + half, "detectable": 2 * half}
    scores = {"accuracy": 0.4 + mean, "against": {}}
    return scores | {"rival": rival, "outcome": outcome, "difference": gain} | more


def said(methods=(), baseline=(), recommended="none", first="none", **more):
    none = {"accuracy": 0.4, "final_loss": 0.1}
    results = {
        "methods": {first: {}} | {"none": none | dict(baseline), **dict(methods)},
        "recommended": {"method": recommended},
        **dict.fromkeys(["metric", "wanted_metric"], "accuracy"),
        "task": "single_label",
        "baseline": first,
        "protocol": "fair",
        "folds": 5,
        "worthwhile": 0.02,
        "class_shares": [0.5, 0.5],
        "majority_accuracy": 0.3,
        "failed": {},
        "earlier": [],
        "sweeps": [],
        "against": None,
        "cautions": [],
    }
    return verdict(results | more)


def test_it_leads_with_what_to_use_and_answers_each_question_apart():
    methods = {
        "eda": method("no gain"),
        "aeda": method("too little data", half=0.06),
        "frozen": method("better", 0.14, 0.07),
        "frozen+eda": method("worse", -0.05, rival="frozen"),
    }
    assert said(methods, recommended="frozen") == [
        "Use the frozen learner, with no augmentation. Its accuracy is 54.0%. That is a clear "
        "gain: +14.0 (+7.0 to +21.0) points over none. Nothing else scored higher.",
        "Which learner? frozen is better: +14.0 (+7.0 to +21.0) points over none.",
        "Does augmentation help fine-tuning? A gain of 2 points is ruled out for eda. No gain is "
        "shown for aeda; up to 6.0 points are possible.",
        "Does augmentation help the frozen learner? Worse than frozen: frozen+eda.",
        "These runs could detect a gain of 12.0 points. More --seeds lower that, as far as the "
        "number of rows allows.",
    ]


def test_an_interval_that_clears_zero_is_never_called_nothing():
    lead, finding, _ = said({"frozen": method("too little data", 0.53, 0.17)}, recommended="frozen")
    assert "very likely a gain: +53.0 (+36.0 to +70.0)" in lead and "likely better" in finding


def test_a_winner_that_does_not_beat_its_control_is_called_out():
    against = {"duplicate": method("", 0.005)["difference"]}
    finding = said({"eda": method("better", 0.05, against=against)}, recommended="eda")[1]
    assert "It is not shown to beat the control duplicate: +0.5 (-0.5 to +1.5)." in finding


@pytest.mark.parametrize(
    ("outcome", "mean", "recommended", "words"),
    [
        ("worse", -0.05, "eda", "do not rely on it"),
        ("no gain", 0, "eda", "on the test rows that is not sure"),
        ("better", 0.05, "none", "The test rows favour it, but the dev rows"),
        ("too little data", 0.005, "none", "eda scored higher, with 40.5%, but not by enough"),
    ],
)
def test_where_dev_and_test_disagree_the_lead_says_so(outcome, mean, recommended, words):
    assert words in said({"eda": method(outcome, mean)}, recommended=recommended, folds=None)[0]


def test_a_baseline_that_only_guesses_the_commonest_label_gets_warnings():
    imbalanced = {"class_shares": [0.96, 0.04], "majority_accuracy": 0.96}
    text = " ".join(
        said((), {"accuracy": 0.96, "final_loss": 0.168}, wanted_metric="macro_f1", **imbalanced)
    )
    assert "under-trained" in text and "commonest label, which scores 96.0%" in text
    assert "To test macro-F1, use a new --workdir" in text


@pytest.mark.parametrize(("in_map", "doubted"), [(0.005, True), (0.05, False)])
def test_a_gain_in_f1_with_none_in_map_may_be_the_thresholds(in_map, doubted):
    gains = {"mean_average_precision": method("", in_map)["difference"]}
    against = {"sigmoid+duplicate": method("", 0.005)["difference"]}
    concat = method("better", 0.05, rival="sigmoid", micro_f1=0.45, gains=gains, against=against)
    sentences = said(
        {"sigmoid": {"micro_f1": 0.4}, "sigmoid+concat": concat},
        {"micro_f1": 0.1, **method("worse", -0.3, rival="sigmoid")},
        "sigmoid",
        task="multi_label",
        metric="micro_f1",
        wanted_metric="micro_f1",
        majority_micro_f1=0.4,
        config={"validation": {"calibrate": False}},
        first="sigmoid",
    )
    text = " ".join(sentences)
    assert ("Thresholds may explain it" in text) == doubted
    assert "not shown to beat the control sigmoid+duplicate" in text
    assert "thresholds of a half" in text and "commonest labels, which scores 40.0%" in text
    assert "The arm called none is fine-tuning" in text


def test_the_papers_protocol_is_labelled():
    assert "the papers' protocol" in said(protocol="paper")[-1]
