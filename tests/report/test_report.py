import csv
import shutil

import pytest

from alearn import Workspace
from alearn.report.answer import answer
from alearn.report.summary import RoundSummary, Summary
from alearn.results import Change, Evaluation, Row
from tests.helpers import edit_settings

NAME = "=1+1<script>document.title='run'</script>"


@pytest.fixture(scope="module")
def reported(two_rounds, tmp_path_factory):
    workspace = Workspace(shutil.copytree(two_rounds.root, tmp_path_factory.mktemp("report") / "w"))
    edit_settings(workspace, 'name = "farm"', f'name = "{NAME}"')
    workspace.report()
    return workspace


@pytest.mark.parametrize("width", [1366, 375])
def test_the_page_in_a_browser(reported, browser, width):
    page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((reported.root / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") > 30
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.locator("script").count() == 0
    text = page.inner_text("body")
    assert NAME in text
    assert "Forgetting was not measured" in text
    assert "alearn add --retain" in page.locator("dd code").all_inner_texts()
    assert "<code>" not in text
    assert f"{reported.evaluate().rows[-1].pixel_iou:.2f}" in page.inner_text("tr.in-use")
    page.close()


def test_the_csv_holds_the_figures_and_no_formula(reported):
    lines = list(csv.DictReader((reported.root / "metrics.csv").read_text("utf-8").splitlines()))
    assert {line["project"] for line in lines} == {f"'{NAME}"}
    expected = [row.object_f1 for row in reported.evaluate().rows]
    assert [float(line["object_f1"]) for line in lines] == pytest.approx(expected, abs=1e-6)


def test_a_report_before_any_round(empty):
    assert "No round has been trained yet" in empty.report().read_text("utf-8")


def changes(set, iou, f1, against="0:base"):
    """Return the changes of round 1. `iou` and `f1` are each a change with its p-value."""
    return [
        Change(1, set, metric, change, (0, 0), (p_value or 1) >= 0.05, "1:merged", against, p_value)
        for metric, (change, p_value) in (("pixel_iou", iou), ("object_f1", f1))
    ]


def headline(changes, f1=0.5, accepted=True, comparisons=()):
    rows = [Row(1, "merged", "test", *[0.5] * 5, f1, 30, {})]
    evaluation = Evaluation("default", rows, changes, comparisons=list(comparisons))
    return answer(Summary(evaluation, [RoundSummary(1, accepted, 9, 9)])).headline


@pytest.mark.parametrize(
    ("iou", "f1", "verdict"),
    [
        ((0.1, 0.02), (0.1, 0.5), "helped"),
        ((0.1, 0.04), (0.1, 0.5), "was within noise"),  # two tests need a stricter threshold
        ((0.1, 0.04), (0.1, 0.04), "helped"),
        ((0.1, 0.01), (-0.1, 0.01), "had mixed results"),
        ((-0.1, 0.01), (0.1, 0.5), "made the model worse"),
        ((0.3, None), (0.3, None), "cannot be judged on so few held-out blocks"),
    ],
)
def test_the_headline_follows_the_paired_tests(iou, f1, verdict):
    assert headline(changes("test", iou, f1)) == f"Round 1 {verdict}."


def test_the_headline_reports_problems_despite_a_clear_gain():
    gain = changes("test", (0.1, 0.001), (0.001, 0.5))
    assert headline(gain, accepted=False) == "Round 1 was not kept."
    assert headline(gain, f1=0.004) == "Round 1 made a model that gets no field right."
    lost = changes("retain", (-0.2, 0.001), (-0.1, 0.2))
    assert headline(gain, comparisons=lost) == (
        "Round 1 helped, but the model is clearly worse in the old region."
    )
