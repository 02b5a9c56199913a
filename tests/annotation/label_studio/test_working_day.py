"""Several tasks in a row in a real browser, with undo and a restart, judged by what is pulled."""

import pytest
import shapely
from playwright.sync_api import expect

from alearn.annotation import push
from tests.annotation.label_studio.editor import LAPTOP, Editor, corners
from tests.helpers import edit_settings, labels_of
from tests.servers import free_port

OFFERED = shapely.box(2, 2, 14, 14)


@pytest.fixture
def offer(monkeypatch):
    """Has every training chip offered with the given outlines."""

    def use(outlines):
        def starting(_workspace, _chips, picks):
            return {pick.chip_id: outlines(pick) for pick in picks}

        monkeypatch.setattr(push, "starting_outlines", starting)

    return use


def stored(workspace, chip):
    """A chip's pulled fields in pixels."""
    left, _, _, top = chip.bounds
    fields = labels_of(workspace).query(f"chip_id == {chip.id}")
    return list(fields.translate(-left, -top).scale(0.1, -0.1, origin=(0, 0)))


def boxes(shapes):
    return sorted(tuple(round(side) for side in shape.bounds) for shape in shapes)


def test_three_tasks_with_every_tool_undo_and_a_stopped_server(workspace, server, browser, offer):
    offer(lambda _pick: [OFFERED])
    selection = workspace.select("random-agriculture", 4, holdout=0)
    port = free_port()
    with workspace.assist(port=port):
        editor = Editor(browser, server.login, selection.project_url)
        editor.turn_on_proposals()
        editor.draw("1", corners(18, 2, 28, 14))
        editor.draw("5", [(18, 8), (22, 8), (28, 8)])
        editor.draw("1", corners(2, 18, 10, 28))
        editor.draw("1", corners(10, 18, 18, 28))
        editor.draw("4", corners(8, 21, 12, 25))
        for x, y in ((23, 4), (4, 20)):
            editor.delete(x, y)
            editor.press("b")  # which is no step to undo
            editor.press("Control+z")
            editor.press("u")
        editor.press("m")
        editor.submit(is_last=False)

        editor.press("m")
        with editor.asking():
            editor.click(24, 24)
        (proposal,) = editor.proposed.values()
        with editor.asking(), editor.holding("Alt"):
            editor.click(8, 15.5)
        grown = editor.proposed["p0"]
        assert len(editor.proposed) == 2
        editor.draw("2", corners(5, 5, 9, 9))

        guest = {"url": server.url, "email": "closes@example.com", "password": "a long password"}
        other = Editor(browser, guest, selection.project_url, server.invite_url)
        second = editor.task

    notice = editor.page.get_by_text("nothing is being saved")
    expect(notice).to_be_hidden()
    with server.stopped():
        expect(notice).to_be_visible()
        editor.draw("3", corners(18, 2, 28, 8))
        other.draw("1", corners(18, 18, 28, 28))
        editor.page.wait_for_timeout(5500)  # the editor tries to save a draft
        editor.draw("3", corners(18, 10, 28, 14))
        editor.press("Control+Enter")
        other.page.on("dialog", lambda dialog: dialog.accept())
        other.page.goto("about:blank")
    with workspace.assist(port=port):
        editor.wait_for_task(after=second)
        expect(notice).to_be_hidden()
        editor.proposed.clear()
        editor.press("r")
        with editor.asking():
            editor.drag((18, 18), (28, 28))
        (boxed,) = editor.proposed.values()
        editor.submit()
        other.open(selection.project_url)
        other.submit()

    assert workspace.status().rounds[0].drafts == 0
    pulled = workspace.pull()
    assert (pulled.new_revisions, pulled.flags) == (4, [])
    first, restarted, closed, last = (stored(workspace, chip) for chip in selection.chips)
    assert boxes(first) == [(2, 2, 14, 14), (2, 18, 18, 28), (18, 2, 28, 8), (18, 8, 28, 14)]
    expected = (grown | proposal) - shapely.box(5, 5, 9, 9)
    assert (shapely.union_all(restarted) ^ expected).area < 0.05 * expected.area
    assert grown.buffer(0.1).contains(OFFERED)
    assert sorted(labels_of(workspace, layer="unknown").area / 100) == pytest.approx([40, 60], 0.03)
    assert boxes(closed) == [(2, 2, 14, 14), (18, 18, 28, 28)]
    assert (shapely.union_all(last) ^ (OFFERED | boxed)).area < 0.05 * boxed.area


def test_a_patch_fills_a_laptops_screen_and_a_cut_may_end_on_its_frame(
    workspace, server, browser, offer
):
    def across_the_lower_side(pick):
        col, row, _ = pick.patch or (0, 0, 0)
        return [shapely.box(col + 3, row + 4, col + 13, row + 20)] if pick.patch else []

    offer(across_the_lower_side)
    edit_settings(workspace, 'language = "en"', 'language = "pt"')
    selection = workspace.select("random-agriculture", 1, patch=16, holdout=1)
    editor = Editor(browser, server.login, selection.project_url)
    assert editor.frame["height"] > 540
    submit = editor.page.get_by_role("button", name="Submit").first.bounding_box()
    assert submit["y"] + submit["height"] <= LAPTOP["height"]
    assert editor.frame["y"] + editor.frame["height"] <= submit["y"]
    note = editor.page.get_by_text("os cliques não recebem propostas")
    expect(note).to_be_hidden()
    editor.left, editor.top, editor.side = -4, -4, 24  # in the patch's own pixels
    editor.draw("5", [(8, 2), (8, 10), (8, 16.3)])
    editor.submit(is_last=False)
    expect(note).to_be_visible()
    editor.page.close()

    assert workspace.pull().flags == []
    assert labels_of(workspace).area.tolist() == pytest.approx([8000, 8000], rel=0.3)
    left, *_ = selection.chips[0].patch
    assert sorted((labels_of(workspace).bounds["minx"] - left) / 10) == pytest.approx(
        [3, 8], abs=0.1
    )


def test_a_wrong_invitation_is_explained(server, browser):
    page = browser.new_page()
    page.route("**/heidi-tips/**", lambda route: route.abort())
    page.goto(server.invite_url[:-5])
    page.fill("#email", "late@example.com")
    page.fill("#password", "a long password")
    page.click("button[type=submit]")
    expect(page.get_by_text("Ask your lead for the whole link")).to_be_visible()
    page.close()
