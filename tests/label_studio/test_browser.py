import io

import numpy as np
import pytest
import shapely
from PIL import Image

from alearn.steps import push
from tests.helpers import edit_settings, labels_of
from tests.label_studio.editor import Editor

OFFERED = [shapely.box(2, 2, 14, 14), shapely.box(2, 18, 12, 28), shapely.box(12, 18, 20, 28)]


def corners(left, top, right, bottom):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) / 32


def open_editor(workspace, server, browser, monkeypatch):
    """One chip, offered with outlines whose areas are known."""
    monkeypatch.setattr(push, "pre_annotations", lambda _, picks: [(picks[0].chip_id, OFFERED)])
    selection = workspace.select("random-agriculture", 1, holdout=0)
    return selection.chips[0], Editor(browser, server.login, selection.project_url)


def test_an_annotator_switches_views_draws_carves_and_joins(
    workspace, server, browser, monkeypatch
):
    chip, editor = open_editor(workspace, server, browser, monkeypatch)
    assert "hold Ctrl" in editor.instructions
    (task,) = server.tasks(workspace)
    for key, view in zip("werq", ("b", "nir", "change", "image"), strict=True):
        editor.press(key)
        sent = np.asarray(Image.open(io.BytesIO(server.http.get(task["data"][view]).content)))
        assert np.median(abs(editor.picture(32) - sent)[:, 22:]) < 2
    editor.press("w")
    editor.draw("1", corners(22, 4, 30, 12))
    editor.draw("1", corners(10, 1, 16, 15))
    editor.draw("4", corners(9, 21, 15, 25))
    editor.submit()
    editor.page.close()
    assert editor.outside == []

    assert workspace.pull().new_revisions == 1
    left, _, _, top = chip.bounds
    found = (labels_of(workspace).bounds.to_numpy() - [left, top, left, top]) / [10, -10, 10, -10]
    expected = [(2, 14, 10, 2), (2, 28, 20, 18), (10, 15, 16, 1), (22, 12, 30, 4)]
    assert np.array(sorted(found.round(1).tolist())) == pytest.approx(np.array(expected), abs=0.11)


def test_the_plain_layout_shows_four_images(workspace, server, browser, monkeypatch):
    edit_settings(workspace, 'layout = "switch"', 'layout = "plain"')
    _, editor = open_editor(workspace, server, browser, monkeypatch)
    assert editor.page.locator(".konvajs-content").count() == 4
    editor.submit()
    editor.page.close()
    workspace.pull()
    assert sorted(labels_of(workspace).area / 100) == pytest.approx([80, 100, 144])
