"""Drives Label Studio's editor as an annotator does, with mouse and keyboard."""

import io

import numpy as np
from PIL import Image


class Editor:
    def __init__(self, browser, login, project_url):
        self.page = page = browser.new_page(viewport={"width": 1600, "height": 1000})
        self.outside = []
        page.route("**/*", lambda route: self._guard(route, login["url"]))
        page.goto(f"{login['url']}/user/login/")
        page.fill("#email", login["email"])
        page.fill("#password", login["password"])
        page.click("button[type=submit]")
        page.goto(project_url)
        page.get_by_text("Label All Tasks").click()
        page.get_by_text("Labeling Instructions").wait_for()
        self.instructions = page.inner_text("body")
        page.keyboard.press("Escape")
        page.wait_for_selector(".konvajs-content canvas")
        page.wait_for_timeout(1500)

    def _guard(self, route, home):
        url = route.request.url
        if not url.startswith(home):
            self.outside.append(url)
        # The server would fetch its tips from GitHub.
        (route.continue_ if url.startswith(home) and "heidi-tips" not in url else route.abort)()

    @property
    def frame(self):
        """The image: a square at the left of a wider canvas."""
        canvas = self.page.locator(".konvajs-content").first.bounding_box()
        return canvas | {"width": canvas["height"]}

    def press(self, key):
        self.page.keyboard.press(key)
        self.page.wait_for_timeout(500)

    def draw(self, key, points):
        """A polygon, in shares of the image, with Ctrl held so that no click selects another."""
        self.press(key)
        frame = self.frame
        self.page.keyboard.down("Control")
        for x, y in [*points, points[0]]:
            place = frame["x"] + x * frame["width"], frame["y"] + y * frame["height"]
            self.page.mouse.move(*place, steps=2)
            self.page.mouse.click(*place)
            self.page.wait_for_timeout(250)
        self.page.keyboard.up("Control")

    def picture(self, size):
        """What the screen shows in place of the image, at the chip's own size."""
        shot = Image.open(io.BytesIO(self.page.screenshot(clip=self.frame))).convert("RGB")
        return np.asarray(shot.resize((size, size), Image.Resampling.NEAREST), dtype=float)

    def submit(self):
        with self.page.expect_response(lambda r: "/annotations" in r.url and r.status == 201):
            self.page.keyboard.press("Control+Enter")
