"""Takes the README's picture: the workbench in JupyterLab, on the sample segmenter run on Arm NN."""

import tempfile
from pathlib import Path

from tests.browser.driving import Jupyter, chromium, new_page, settled, tab

PICTURE = Path(__file__).parents[1] / "docs/images/workbench.png"
CELL = """import modeldbg
modeldbg.compare(modeldbg.sample("segmenter_float.tflite"), "armnn", modeldbg.sample("shapes.png"))"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser, Jupyter(folder) as jupyter:
        page = new_page(browser, 1440, 1100, device_scale_factor=1.5)
        view = jupyter.open(page, "upscale.ipynb", [CELL]).view(0)
        tab(view, "This element")
        view.evaluate("root => root.style.setProperty('--split-y', '45%')")  # as dragging the splitter does
        page.mouse.move(0, 0)
        settled(view).screenshot(path=PICTURE)
    print(f"Wrote {PICTURE.name}.")


if __name__ == "__main__":
    main()
