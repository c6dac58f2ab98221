"""Real Chromium and real Jupyter, for tests, benchmarks and screenshots. Every outside request is refused and noted."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import nbformat
import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from modeldbg.cli.lab import JUPYTER_OPTIONS

CHROMIUM = shutil.which("chromium")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
PATIENCE = 120_000  # milliseconds; generous, since tests share their cores
READY = "[data-modeldbg-ready]"

expect.set_options(timeout=PATIENCE / 4)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        # No name resolves, which also stops what Playwright's routes cannot see.
        no_hosts = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*QUIET, no_hosts])
        try:
            yield browser
        finally:
            browser.close()


def new_page(browser, width=1280, height=860, **options):
    """`page.outside` lists the requests that were meant for another host, and `page.errors` uncaught errors."""
    page = browser.new_page(viewport={"width": width, "height": height}, **options)
    page.set_default_timeout(PATIENCE)
    page.outside, page.errors = [], []

    def note(request):
        address = urlsplit(request.url)
        if address.scheme not in ("file", "data", "blob") and address.hostname != "127.0.0.1":
            page.outside.append(request.url)

    page.on("request", note)
    page.on("pageerror", lambda error: page.errors.append(error.stack or error.message))
    return page


def open_report(page, path):
    page.goto(Path(path).resolve().as_uri())
    return settled(page.locator(READY))


def settled(view):
    """Wait until a view has all that it asked for, and has drawn it."""
    view.evaluate("""async (root) => {
        const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        do await frame().then(frame); while (root.querySelector(".activity.busy"));
    }""")
    return view


def press(view, *keys):
    for key in keys:
        settled(view).page.keyboard.press(key)
    settled(view)


def tab(view, title):
    """Open a tab, and give its page."""
    view.get_by_role("tab", name=title).click()
    return settled(view).locator(".page")


def pixels(canvas):
    """What a canvas holds, as [row, column, RGB]."""
    with Image.open(urlopen(canvas.evaluate("canvas => canvas.toDataURL()"))) as image:
        return np.asarray(image.convert("RGB"), int)


class Jupyter:
    """A server on loopback, which serves both JupyterLab and Notebook 7 from `folder`."""

    def __init__(self, folder):
        self.folder, self.token = Path(folder), secrets.token_hex(8)
        private = self.folder / ".jupyter"
        homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        environment = os.environ | {name: str(private / name) for name in homes} | {"JUPYTER_TOKEN": self.token}
        options = [f"--ServerApp.root_dir={folder}", "--ServerApp.port=0", "--LabApp.expose_app_in_browser=True"]
        options += ["--JupyterNotebookApp.expose_app_in_browser=True", "--no-browser"]
        settings = private / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True, exist_ok=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')  # or it asks
        with (private / "log").open("w") as log:
            command = [sys.executable, "-m", "jupyterlab", *JUPYTER_OPTIONS, *options]
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        record = private / "JUPYTER_RUNTIME_DIR" / f"jpserver-{self.process.pid}.json"
        deadline = time.monotonic() + PATIENCE / 1000
        while not (record.exists() and record.read_text().rstrip().endswith("}")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise RuntimeError(f"Jupyter did not start:\n{(private / 'log').read_text()}")
            time.sleep(0.1)
        self.url = f"http://127.0.0.1:{json.loads(record.read_text())['port']}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.process.terminate()
        self.process.wait()

    def open(self, page, name, cells=None, app="lab"):
        """Open the notebook `name`, made from the code in `cells` if that is given. `app` is "lab" or "notebook"."""
        if cells is not None:
            kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
            made = [nbformat.v4.new_code_cell(code) for code in cells]
            nbformat.write(nbformat.v4.new_notebook(cells=made, metadata={"kernelspec": kernel}), self.folder / name)
        place = f"lab/workspaces/{secrets.token_hex(4)}/tree" if app == "lab" else "notebooks"
        page.goto(f"{self.url}/{place}/{name}?token={self.token}")
        return Notebook(page)


class Notebook:
    PANEL = "window.jupyterapp?.shell.currentWidget"

    def __init__(self, page):
        self.page = page
        page.wait_for_function(f"{self.PANEL}?.sessionContext?.session?.kernel?.status === 'idle'", polling=100)
        page.evaluate("jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        """One of JupyterLab's own, such as "notebook:run-all-cells"."""
        self.page.evaluate("async ([n, a]) => void await jupyterapp.commands.execute(n, a)", [name, arguments])

    def cell(self, index):
        return self.page.locator(f".jp-Notebook .jp-Cell[data-windowed-list-index='{index}']")

    def run(self, index):
        """Run a cell to its end."""
        self.page.evaluate(f"(index) => ({self.PANEL}).content.activeCellIndex = index", index)
        self.command("notebook:run-cell")
        outputs = self.page.evaluate(f"(i) => {self.PANEL}.model.cells.get(i).outputs?.toJSON() ?? []", index)
        assert not (errors := [output["traceback"] for output in outputs if "traceback" in output]), errors
        return self.cell(index)

    def view(self, index):
        """Run a cell, and give the workbench that it shows."""
        view = self.run(index).locator(READY)
        view.scroll_into_view_if_needed()
        return settled(view)

    def python(self, code):
        """Run code in the kernel, and give what it prints."""
        script = f"""async (code) => {{
            let text = "";
            const future = {self.PANEL}.sessionContext.session.kernel.requestExecute({{ code }});
            future.onIOPub = ({{ content }}) => text += content.text ?? content.traceback?.join("\\n") ?? "";
            await future.done;
            return text;
        }}"""
        return self.page.evaluate(script, code).strip()
