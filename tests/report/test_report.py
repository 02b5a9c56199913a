import csv
import json
import re
import shutil

import numpy as np
import pytest

from alearn import Workspace
from alearn.evaluation.metrics import Estimate
from alearn.report.last_round import LastRound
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


@pytest.mark.parametrize(("width", "height"), [(1366, 660), (375, 667)])
def test_the_first_screen_answers_with_the_figures_of_the_json(
    reported, browser, cli, width, height
):
    page, requests = browser.new_page(viewport={"width": width, "height": height}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((reported.root / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") > 30
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.locator("script").count() == 0

    figures, status = (
        json.loads(cli("-C", reported.root, c, "--json")[1]) for c in ("evaluate", "status")
    )
    row, layer, forecast = figures["rows"][-1], figures["layer"], status["forecast"]
    found = (
        "nearly all" if row["object_recall"] >= 0.95 else f"{10 * row['object_recall']:.0f} of 10"
    )
    assert page.inner_text("h1") == f"The model in use, {figures['in_use']}, finds {found} fields."
    first = page.inner_text(".answer")
    assert f"{layer['right_farmland']:.0%} of the farmland lies in right fields" in first
    assert f"{layer['checked']:.0%} that is checked by people" in first
    assert f"--hours {forecast['gains'][0]['hours']:g}" in first
    assert str(reported.status().forecast) in first
    assert (
        f"{100 * forecast['by_checking']['high']:+.0f} percentage points through checking" in first
    )
    box = page.locator(".answer").bounding_box()
    assert box["y"] + box["height"] < height

    text = page.inner_text("body")
    assert (NAME in text, "<code>" in text, "-0.00 " in text) == (True, False, False)
    assert "alearn add --retain" in page.locator("dd code").all_inner_texts()
    assert f"{row['pixel_iou']:.2f}" in page.inner_text("tr.in-use")
    page.close()


def test_the_report_follows_the_model_in_use(reported, tmp_path):
    workspace = Workspace(shutil.copytree(reported.root, tmp_path / "w"))
    workspace.use("0")
    page = (workspace.root / "report.html").read_text("utf-8")
    assert "The model in use, 0:base, finds" in page
    assert "Its model is not the one in use." in page


def test_no_advice_asks_for_held_out_chips_when_all_are_labelled(reported):
    page = (reported.root / "report.html").read_text("utf-8")
    assert "No val or test chip is left to label" in page
    assert "--holdout" not in page


def test_the_forecast_is_for_no_more_hours_than_the_pool_holds(reported, land, tmp_path):
    workspace = Workspace(shutil.copytree(reported.root, tmp_path / "w"))
    usual = workspace.status().forecast.gains[0].hours
    for count, expected in ((31, "--hours"), (1, "There is nothing left to label")):
        workspace.select("random", count, push=False)
        workspace.import_(land.fields, complete=True)
        workspace.cancel()
        assert expected in workspace.report().read_text("utf-8")
        assert all(gain.hours < usual / 4 for gain in workspace.status().forecast.gains)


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
    return last_round(evaluation, accepted).verdict


def last_round(evaluation, accepted=True):
    round = RoundSummary(1, accepted, 9, 9)
    return LastRound(Summary(evaluation, [round]), round)


def test_the_verdict_agrees_with_the_intervals_beside_it():
    rng = np.random.default_rng(0)
    rows = [Row(1, "merged", "test", *[0.5] * 6, 30, {})]
    seen = set()
    for _ in range(500):
        found = {
            m: Estimate(rng.normal(0, 0.03), np.full(9, 0.005), 9, 8)
            for m in ("pixel_iou", "object_f1")
        }
        made = [
            Change(1, "test", m, e.value, e.interval, not e.sign, p_value=e.p_value)
            for m, e in found.items()
        ]
        said = last_round(Evaluation("default", rows, made))
        ends = np.array(re.findall(r"interval: (\S+) to (\S+)\)", said.evidence), float)
        is_gain, is_loss = (ends[:, 0] > 0).any(), (ends[:, 1] < 0).any()
        assert ("within noise" in said.verdict) == (not is_gain and not is_loss)
        assert ("helped" in said.verdict) == (is_gain and not is_loss)
        assert ("worse" in said.verdict) == (is_loss and not is_gain)
        assert not re.search(r"-0\.0+\b", said.evidence)
        seen.add(said.verdict)
    assert len(seen) == 6


@pytest.mark.parametrize(
    ("iou", "f1", "verdict"),
    [
        ((0.1, 0.02), (0.1, 0.5), "helped"),
        ((0.1, 0.04), (0.1, 0.5), "may have helped"),  # two tests need a stricter threshold
        ((0.1, 0.06), (0.1, 0.5), "was within noise"),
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
        "Round 1 helped, but its model is clearly worse in the old region."
    )
