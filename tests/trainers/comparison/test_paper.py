"""Variants, a sweep, a rival and a user's metric, from the call to the tables."""

import csv

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

import textgraft
from textgraft import augment
from textgraft.trainers.comparison.jackknife import any_metric
from textgraft.trainers.comparison.paper import latex

SWEEP = "frozen+typo(rate=0.1|0.9)"


@pytest.fixture(scope="module")
def compared(toy_model, toy_reviews, tmp_path_factory):
    workdir, lines = tmp_path_factory.mktemp("compared"), []
    methods = {"sweep": "typo(rate=0.1|0.9)", "my_mix": augment.randmix(max_ratio=0.5)}
    results = textgraft.compare(
        str(toy_reviews),
        methods,
        workdir=workdir,
        model=toy_model,
        learner="frozen",
        seeds=3,
        shots=2,
        against="my_mix",
        metric="matthews",
        metrics={"ones": lambda truth, guess: np.mean(guess == 1)},
        callback=lines.append,
    )
    return workdir, results, lines


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_dev_chooses_a_sweeps_value_and_it_is_plotted(compared):
    workdir, results, _ = compared
    (sweep,) = results["sweeps"]
    assert (sweep["name"], [point["value"] for point in sweep["points"]]) == (SWEEP, ["0.1", "0.9"])
    assert sweep["chosen"] == max(sweep["points"], key=lambda point: point["dev"])["method"]
    assert (
        SWEEP in (workdir / "sweeps.svg").read_text()
        and "Sweeps" in (workdir / "report.html").read_text()
    )
    low, high = (results["methods"][point["method"]]["edits"] for point in sweep["points"])
    assert low != high


def test_every_arm_has_a_paired_interval_against_the_rival(compared):
    methods = compared[1]["methods"]
    rival = methods.pop("frozen+my_mix")
    for method in methods.values():
        gain = method["against"]["frozen+my_mix"]
        assert gain["mean"] == pytest.approx(method["matthews"] - rival["matthews"])
        assert gain["low"] < gain["mean"] < gain["high"] and gain["holm_p"] >= gain["p"]
    methods["frozen+my_mix"] = rival


def test_the_csv_files_have_a_row_for_each_arm_and_each_cell(compared):
    workdir, results, lines = compared
    arms, cells = read(workdir / "table.csv"), read(workdir / "cells.csv")
    assert [row["method"] for row in arms] == list(results["methods"]) and len(cells) == 3 * 4
    for arm in arms:
        for metric in ("accuracy", "matthews", "ones"):
            own = [float(cell[metric]) for cell in cells if cell["method"] == arm["method"]]
            found = float(arm[metric]), float(arm[f"{metric}_sd"])
            assert found == pytest.approx((np.mean(own), np.std(own, ddof=1)))
    logged = {(line["method"], line["trial"]): line["test/matthews"] for line in lines}
    assert logged == {(c["method"], c["trial"]): pytest.approx(float(c["matthews"])) for c in cells}


def test_the_latex_is_one_table_with_the_chosen_value_and_marks_for_significance(compared):
    workdir, results, _ = compared
    text = (workdir / "table.tex").read_text()
    assert text.count(r"\begin{tabular}") == 1 and text.count("\nfrozen+typo(") == 1
    assert r"frozen+my\_mix &" in text and text.count(r"\pm") == 1 + 3 * 4
    frozen = results["methods"]["frozen"]
    sure = frozen | {"against": {"frozen+my_mix": {"mean": 0.5, "holm_p": 0.005}}}
    marked = latex(results | {"methods": results["methods"] | {"frozen": sure}})
    assert marked.count("$^{**}$") == 1 + text.count("$^{**}$")


def test_the_latex_names_no_file_that_a_reader_does_not_need(compared):
    results = compared[1]
    names = ["frozen+ideas/a.py:graft(rate=1)", "a.py:swap", "b.py:swap"]
    methods = results["methods"] | dict.fromkeys(names, results["methods"]["frozen"])
    for data in ("runs/.data/0123abcd.jsonl", "评论.csv"):
        text = latex(results | {"methods": methods, "config": {"data": {"name": data}}})
        assert "Scores in percent" in text and "In frozen+typo(rate=" in text
        assert "\nfrozen+graft(rate=1) &" in text and "\na.py:swap &" in text


def test_the_jackknife_of_any_metric_agrees_with_leaving_each_row_out():
    truth, guess = np.random.default_rng(0).integers(3, size=(2, 40))
    values = any_metric(matthews_corrcoef, truth, guess)
    without = [matthews_corrcoef(np.delete(truth, i), np.delete(guess, i)) for i in range(40)]
    assert values.mean() == pytest.approx(matthews_corrcoef(truth, guess))
    assert values.var(ddof=1) / 40 == pytest.approx(39 * np.var(without))
