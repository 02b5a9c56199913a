import csv
import shutil

import pytest

from alearn import Workspace
from alearn.report.answer import answer
from alearn.report.story import Chapter, Story
from alearn.results import Change, Evaluation, Row
from alearn.store.tables import Round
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


@pytest.mark.parametrize(
    ("iou", "f1", "state", "headline"),
    [
        ((0.02, 0.1), (-0.1, 0.2), "closed", "Round 1 helped."),
        ((-0.01, 0.1), (-0.1, 0.2), "closed", "Round 1 was within noise."),
        ((0.02, 0.1), (-0.2, -0.1), "closed", "Round 1 had mixed results."),
        ((-0.1, -0.02), (-0.1, 0.2), "closed", "Round 1 made the model worse."),
        ((0.02, 0.1), (0.1, 0.2), "rejected", "Round 1 was not kept."),
    ],
)
def test_the_answer_follows_the_paired_intervals(iou, f1, state, headline):
    changes = [
        Change(1, "test", metric, sum(interval) / 2, interval, interval[0] < 0 < interval[1])
        for metric, interval in (("pixel_iou", iou), ("object_f1", f1))
    ]
    evaluation = Evaluation("default", [Row(1, "merged", "test", *[0.5] * 6, 30, {})], changes)
    chapter = Chapter(Round(number=1, key="k", state=state), {"chips": 9}, 9)
    assert answer(Story(evaluation, [chapter], [], None, 0)).headline == headline
