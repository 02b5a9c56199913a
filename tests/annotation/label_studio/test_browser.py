"""Gestures in a real browser, judged by the polygons that `pull` stores."""

import io
import shutil

import numpy as np
import pytest
import shapely
from PIL import Image

from alearn.annotation import push
from tests.annotation.label_studio.editor import Editor, corners
from tests.annotation.label_studio.firefox import FirefoxEditor, firefox
from tests.helpers import edit_settings, labels_of
from tests.servers import free_port

OFFERED = [shapely.box(2, 2, 14, 14), shapely.box(2, 18, 12, 28), shapely.box(12, 18, 20, 28)]


@pytest.fixture
def pushed(workspace, server, monkeypatch):
    """Pushes one chip, offered with outlines whose areas are known."""
    monkeypatch.setattr(
        push, "starting_outlines", lambda _workspace, _chips, picks: {picks[0].chip_id: OFFERED}
    )
    return lambda: workspace.select("random-agriculture", 1, holdout=0)


@pytest.fixture
def gecko(tmp_path):
    if not (program := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("Firefox is not on PATH")
    with firefox(program, tmp_path / "gecko.log") as driver:
        yield driver


def stored(workspace, selection, layer="fields"):
    """The pulled polygons in pixels, by their left and then their top."""
    left, _, _, top = selection.chips[0].bounds
    shapes = (
        labels_of(workspace, layer=layer).translate(-left, -top).scale(0.1, -0.1, origin=(0, 0))
    )
    return sorted(shapes, key=lambda shape: np.round(shape.bounds).tolist())


def assert_boxes(shapes, expected):
    assert shapely.bounds(shapes) == pytest.approx(np.array(expected), abs=0.11)


def test_an_invited_annotator_makes_every_gesture(workspace, server, browser, pushed):
    selection = pushed()
    guest = {"url": server.url, "email": "invited@example.com", "password": "a long password"}
    editor = Editor(browser, guest, selection.project_url, server.invite_url)
    assert "hold Ctrl" in editor.instructions
    assert editor.gestures == [230] * 8
    assert "<style>" not in editor.task_list
    (task,) = server.tasks(workspace)
    for key, view in zip("bfca", ("b", "nir", "change", "image"), strict=True):
        editor.press(key)
        sent = np.asarray(Image.open(io.BytesIO(server.http.get(task["data"][view]).content)))
        assert np.median(abs(editor.picture() - sent)[:, 26:]) < 2
    with editor.holding("Control"):
        editor.press("Space")  # which must not skip
        editor.press("b")
    editor.draw("1", corners(20.4, 18.3, 35, 28.3))  # snaps to a neighbour, and runs off the chip
    editor.draw("1", corners(10, 1, 16, 15))
    editor.draw("5", [(0, 8), (5, 8), (9.7, 8)])
    editor.draw("4", corners(9, 21, 15, 25))
    editor.draw("2", corners(24, 21, 28, 25))
    editor.draw("3", corners(22, 4, 30, 12))
    editor.submit()
    assert editor.outside == []

    assert workspace.pull().flags == []
    fields = stored(workspace, selection)
    expected = [
        (2, 2, 10, 8),
        (2, 8, 10, 14),
        (2, 18, 20, 28),
        (10, 1, 16, 15),
        (20, 18, 32, 28.24),
    ]
    assert_boxes(fields, expected)
    assert shapely.get_num_interior_rings(fields).tolist() == [0, 0, 0, 0, 1]
    assert (fields[2] & fields[4]).length == pytest.approx(10, abs=0.01)
    assert_boxes(stored(workspace, selection, "unknown"), [(22, 4, 30, 12)])
    assert [label.annotator for label in workspace.labels().labels] == [guest["email"]]


def test_a_click_a_box_a_correction_and_a_preview(workspace, server, browser, pushed):
    selection = pushed()
    with workspace.assist(port=free_port()):
        editor = Editor(browser, server.login, selection.project_url)
        editor.turn_on_proposals()
        editor.press("m")
        with editor.asking():
            editor.click(22, 7)
        with editor.asking(), editor.holding("Control"), editor.holding("Alt"):
            editor.click(29, 12)
        (corrected,) = editor.proposed.values()
        editor.press("r")
        with editor.asking(), editor.holding("Control"):
            editor.drag((22, 22), (31, 31))
        _, boxed = editor.proposed.values()
        editor.draw("5", [(8, 0), (8, 8), (8, 16)])
        editor.press("m")
        with editor.asking():
            editor.click(-2, 16)
        editor.press("Control+z")
        editor.submit()
    assert workspace.pull().flags == []
    (annotation,) = server.tasks(workspace)[0]["annotations"]
    assert {result["from_name"] for result in annotation["result"]} == {"fields"}
    fields = stored(workspace, selection)
    previews = [shape for id, shape in editor.proposed.items() if id.startswith("preview")]
    assert len(fields) == len(previews) >= 6
    assert ((corrected | boxed) - shapely.union_all(fields)).area < 1
    for shown in (shapely.box(2, 2, 8, 14), *previews):
        assert max((field & shown).area / (field | shown).area for field in fields) > 0.8


def test_firefox_with_the_assistant_down(workspace, server, gecko, pushed):
    selection = pushed()
    with workspace.assist(port=free_port()):
        pass
    editor = FirefoxEditor(gecko, server.login, selection.project_url)
    editor.press("b")
    (task,) = server.tasks(workspace)
    sent = np.asarray(Image.open(io.BytesIO(server.http.get(task["data"]["b"]).content)))
    assert np.median(abs(editor.picture() - sent)[:, 26:]) < 2
    editor.draw("5", [(8, 0), (8, 8), (8, 16)])
    editor.submit(lambda: server.tasks(workspace)[0]["annotations"])
    workspace.pull()
    expected = [(2, 2, 8, 14), (2, 18, 12, 28), (8, 2, 14, 14), (12, 18, 20, 28)]
    assert_boxes(stored(workspace, selection), expected)


def test_the_plain_layout_shows_four_images(workspace, server, browser, pushed):
    edit_settings(workspace, 'layout = "switch"', 'layout = "plain"')
    editor = Editor(browser, server.login, pushed().project_url)
    assert editor.page.locator(".konvajs-content").count() == 4
    editor.submit()
    workspace.pull()
    assert sorted(labels_of(workspace).area / 100) == pytest.approx([80, 100, 144])
