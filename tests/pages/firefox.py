"""The system's Firefox, driven through Marionette. Playwright drives only a build of its own."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

from marionette_driver import By, Wait, errors
from marionette_driver.marionette import Marionette

from tests.service.servers import MissingProgramError, eventually

PATIENCE_SECONDS = 120
# Port 0 is a free one. With no name look-ups, Firefox cannot call home.
_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}


class Firefox:
    """Each method waits for its element, which may be on a page that is yet to load."""

    def __init__(self, driver):
        self.driver = driver

    def find(self, selector, by=By.CSS_SELECTOR):
        return self._until(lambda: self.driver.find_element(by, selector), selector)

    def shows(self, selector, text):
        self._until(lambda: text in self.find(selector).get_property("innerText"), f"{text!r} in {selector}")

    def press(self, label):
        self.find(f"//button[.='{label}'][not(@disabled)]", By.XPATH).click()

    def _until(self, condition, what):
        changing = (errors.NoSuchElementException, errors.StaleElementException)
        waiting = Wait(self.driver, PATIENCE_SECONDS, ignored_exceptions=changing)
        return waiting.until(lambda _: condition(), message=what)


@contextmanager
def started_firefox(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        raise MissingProgramError("Firefox is not installed (apt install firefox-esr)")
    (profile / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(value)});\n' for name, value in _PREFERENCES.items())
    )
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    process = subprocess.Popen(command, env=os.environ | {"HOME": str(profile)})
    try:
        announced = profile / "MarionetteActivePort"
        port = eventually(lambda: announced.exists() and announced.read_text(), what="Firefox")
        driver = Marionette(port=int(port))
        driver.start_session()
        try:
            yield Firefox(driver)
        finally:
            driver.delete_session()
    finally:
        process.terminate()
        process.wait()
