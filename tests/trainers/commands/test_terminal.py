from pathlib import Path

import pytest

from textgraft.configs.schema import MINILM, MPNET
from textgraft.trainers.commands.terminal import terminal_report
from textgraft.trainers.workdir.records import read_results


def report(student, rows=100, teacher=MPNET, stored=None):
    results = read_results(Path(__file__).parents[2] / "stored/format1_student/student")
    results["teacher"] |= {"name": teacher, "accuracy": 0.9, "rows": rows}
    results["student"] |= {"accuracy": student, "rows": rows}
    results["config"]["generator"]["teacher"] = stored
    return terminal_report(results)


def test_a_student_that_is_far_behind_is_told_the_better_choice():
    assert "22 points behind its teacher" in report(0.68)
    assert f"train without --student, with --model {MINILM} if" in report(0.68)
    assert "train without --student.\n`export --int8`" in report(0.68, teacher=MINILM)
    assert "keep the teacher, runs/best" in report(0.68, stored="runs/best")


@pytest.mark.parametrize(("student", "rows"), [(0.87, 1000), (0.8, 20), (0.95, 100)])
def test_a_small_gap_or_one_of_two_rows_is_not_remarked_on(student, rows):
    assert "behind" not in report(student, rows)
