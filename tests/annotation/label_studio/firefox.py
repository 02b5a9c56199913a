"""Label Studio's editor in a stock Firefox, which Playwright cannot drive."""

import io
from contextlib import contextmanager

import numpy as np
from marionette_driver import By, Wait, keys
from marionette_driver.marionette import Marionette
from PIL import Image

from tests.annotation.label_studio.editor import MARGIN, SIDE
from tests.servers import free_port


@contextmanager
def firefox(program, log):
    driver = Marionette(
        app="fxdesktop", bin=program, headless=True, port=free_port(), gecko_log=str(log)
    )
    try:
        driver.start_session()
        driver.timeout.implicit = 30
        driver.set_window_rect(width=1366, height=768)
        yield driver
    finally:
        driver.cleanup()


class FirefoxEditor:
    def __init__(self, driver, login, project_url):
        self.driver = driver
        driver.navigate(f"{login['url']}/user/login/")
        for name in ("email", "password"):
            driver.find_element(By.ID, name).send_keys(login[name])
        driver.find_element(By.CSS_SELECTOR, "button[type=submit]").click()
        Wait(driver, 30).until(lambda _: "/user/" not in driver.get_url())
        driver.navigate(project_url)
        driver.find_element(By.CSS_SELECTOR, ".lsf-table-row img")
        driver.find_element(By.XPATH, "//button[contains(., 'Label All Tasks')]").click()
        driver.find_element(By.XPATH, "//*[text() = 'Labeling Instructions']")
        self.press(keys.Keys.ESCAPE)
        self.canvas = driver.find_element(By.CSS_SELECTOR, ".konvajs-content")
        self._keyboard().pause(1500).perform()

    def press(self, key):
        self._keyboard().send_keys(key).pause(400).perform()

    def draw(self, key, points):
        self._keyboard().key_down(keys.Keys.CONTROL).perform()
        self.press(key)
        frame = self.canvas.rect
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        for point in [*points, points[0]]:
            x, y = (np.array(point) + MARGIN) * frame["height"] / SIDE
            mouse.pointer_move(round(frame["x"] + x), round(frame["y"] + y)).click().pause(350)
        mouse.perform()
        self._keyboard().key_up(keys.Keys.CONTROL).perform()

    def picture(self):
        shot = Image.open(io.BytesIO(self.driver.screenshot(self.canvas, format="binary")))
        square = shot.convert("RGB").crop((0, 0, shot.height, shot.height))
        return np.asarray(square.resize((SIDE, SIDE), Image.Resampling.NEAREST), dtype=float)

    def submit(self, is_submitted):
        self._keyboard().key_down(keys.Keys.CONTROL).send_keys(keys.Keys.RETURN).perform()
        Wait(self.driver, 30).until(lambda _: is_submitted())

    def _keyboard(self):
        return self.driver.actions.sequence("key", "keyboard")
