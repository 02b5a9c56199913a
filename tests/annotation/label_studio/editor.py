"""Drives Label Studio's editor as an annotator does, with mouse and keyboard."""

import io
from contextlib import contextmanager

import numpy as np
import shapely
from PIL import Image

SIDE, MARGIN = 40, 4
"""Of the picture of a chip of 32 px."""

LAPTOP = {"width": 1366, "height": 768}


def corners(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


class Editor:
    """Logs in, or else signs up at an invitation, and opens a project's next task."""

    def __init__(self, browser, login, project_url, invite_url=None):
        self.page = page = browser.new_page(viewport=LAPTOP)
        self.left, self.top, self.side = -MARGIN, -MARGIN, SIDE
        self.outside = []
        self.proposed = {}
        page.route("**/*", lambda route: self._guard(route, login["url"]))
        page.goto(invite_url or f"{login['url']}/user/login/")
        page.fill("#email", login["email"])
        page.fill("#password", login["password"])
        page.click("button[type=submit]")
        page.wait_for_url(lambda url: "/user/" not in url)
        self.open(project_url)

    def open(self, project_url):
        page = self.page
        page.goto(project_url)
        page.get_by_text("Label All Tasks").wait_for()
        page.locator(".lsf-table-row img").first.wait_for()
        self.task_list = page.inner_text("body")
        page.get_by_text("Label All Tasks").click()
        page.get_by_text("Labeling Instructions").wait_for()
        self.instructions = page.inner_text("body")
        widths = (
            "all => Promise.all(all.map(image => image.decode().then(() => image.naturalWidth)))"
        )
        self.gestures = page.locator("img[src$='.svg'][alt][vspace]").evaluate_all(widths)
        page.keyboard.press("Escape")
        self.wait_for_task()

    def wait_for_task(self, after=None):
        """Wait until the editor shows a task, other than the one with the id `after`."""
        self.page.wait_for_function(
            """after => window.Htx?.task && Htx.task.id !== after && !Htx.isLoading
                && Htx.annotationStore.selected?.objects.every(object => object.isReady)""",
            arg=after,
        )
        self.page.wait_for_selector(".konvajs-content canvas")
        self.page.wait_for_timeout(700)

    @property
    def task(self):
        return self.page.evaluate("Htx.task.id")

    def _guard(self, route, home):
        url = route.request.url
        if not url.startswith(home):
            self.outside.append(url)
        # The server would fetch its tips from GitHub.
        (route.abort if url in self.outside or "heidi-tips" in url else route.continue_)()

    @property
    def frame(self):
        """The image: a square at the left of a wider canvas."""
        canvas = self.page.locator(".konvajs-content").first.bounding_box()
        return canvas | {"width": canvas["height"]}

    def press(self, key):
        self.page.keyboard.press(key)
        self.page.wait_for_timeout(400)

    @contextmanager
    def holding(self, key):
        self.page.keyboard.down(key)
        yield
        self.page.keyboard.up(key)

    def point_at(self, x, y):
        """In pixels of the chip."""
        frame = self.frame
        scale = frame["width"] / self.side
        place = frame["x"] + (x - self.left) * scale, frame["y"] + (y - self.top) * scale
        self.page.mouse.move(*map(round, place), steps=2)

    def click(self, x, y):
        self.point_at(x, y)
        self.page.mouse.down()
        self.page.mouse.up()
        self.page.wait_for_timeout(150)

    def drag(self, start, end):
        self.point_at(*start)
        self.page.mouse.down()
        self.page.wait_for_timeout(150)
        self.point_at(*end)
        self.page.mouse.up()

    def draw(self, key, points):
        """A polygon, with Ctrl held from its key on, so that no click selects another."""
        with self.holding("Control"):
            self.press(key)
            for point in [*points, points[0]]:
                self.click(*point)

    @contextmanager
    def asking(self):
        """Wait for the answer to what is done in the block, and keep its outlines by their id."""
        with self.page.expect_response(lambda r: "interactive-annotating" in r.url) as answer:
            yield
        for region in answer.value.json()["data"]["result"]:
            ring = np.array(region["value"]["points"]) / 100 * self.side + (self.left, self.top)
            self.proposed[region["id"]] = shapely.Polygon(ring)
        self.page.wait_for_timeout(500)

    def picture(self):
        """What the screen shows in place of the image, at the picture's own size."""
        shot = Image.open(io.BytesIO(self.page.screenshot(clip=self.frame))).convert("RGB")
        return np.asarray(shot.resize((SIDE, SIDE), Image.Resampling.NEAREST), dtype=float)

    def turn_on_proposals(self):
        self.page.get_by_text("Auto-Annotation").click()
        self.page.get_by_text("Auto-Accept").click()
        self.click(self.left + 2, self.top + 2)  # to take the keyboard back from the switch

    def delete(self, x, y):
        self.click(x, y)
        self.press("Backspace")

    def submit(self, is_last=True):
        task = self.task
        with self.page.expect_response(lambda r: "/annotations" in r.url and r.status == 201):
            self.page.keyboard.press("Control+Enter")
        self.page.close() if is_last else self.wait_for_task(after=task)
