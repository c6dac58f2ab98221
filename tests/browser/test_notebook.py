import shutil

from playwright.sync_api import expect

from tests.browser.driving import pixels, press, settled, tab

START = """import modeldbg, numpy as np
from modeldbg import sample
debugger = modeldbg.debug(sample("segmenter_float.tflite"), sample("shapes.png"), against=sample("segmenter_armnn.npz"))
debugger"""
BIG = """x = np.zeros((3000, 3000), np.float32)
y = x.copy()
y[2222, 777] = np.nan
modeldbg.views.diff(x, y)"""


def test_stepping_and_diffs_in_jupyterlab(jupyter, page):
    notebook = jupyter.open(page, "lab.ipynb", [START, BIG, "view = debugger.against.show()\nview"])
    view = notebook.view(0)
    pause, tensor = view.locator(".pause"), view.locator(".tensor")
    expect(pause).to_contain_text("before node 0")
    expect(notebook.cell(0).get_by_text("This is a picture")).to_be_hidden()

    # The view moves Python, by button and by key. In a notebook "b" would add a cell, and "x" would cut one.
    view.get_by_role("button", name="Step (").click()
    press(view, "ArrowRight", "ArrowRight", "ArrowLeft", "ArrowDown", "ArrowDown", "ArrowDown", "b", "x", "c")
    expect(pause).to_contain_text("before node 4")
    assert notebook.python("print(debugger.node.index, len(debugger.breakpoints))") == "4 1"
    assert page.evaluate(f"{notebook.PANEL}.content.widgets.length") == 3

    # Python moves the view.
    key = notebook.python("debugger.run_to(8); print(debugger.last.outputs[0])")
    expect(pause).to_contain_text("before node 8")
    expect(tensor).to_have_attribute("data-tensor", key)

    press(view, "f")
    expect(tensor).to_have_attribute("data-tensor", "upscaled")
    view.get_by_label("difference").click(position={"x": 5, "y": 5})
    expect(view.locator(".differing").first).to_contain_text("half_pixel")
    assert pixels(tab(view, "Histogram").locator("canvas").first).std() > 10

    # An edit reaches the picture: under Arm NN's convention the difference is gone.
    notebook.python("debugger.set_attribute(12, half_pixel_centers=False)")
    expect(view.locator("[data-layer=difference] .scale")).to_contain_text("e-")

    # A second widget in the notebook, on a tensor that is fetched piece by piece.
    big = notebook.view(1)
    expect(big.locator(".readout")).to_contain_text("[2222, 777]")
    expect(big.locator(".remarks")).to_contain_text("each point is the worst of")
    big.get_by_role("button", name="Worst").click()
    expect(settled(big).locator(".remarks")).not_to_contain_text("each point")
    assert (pixels(big.get_by_label("suspect")) == (0xFF, 0x2B, 0xD6)).all(-1).sum() > 1000

    result = notebook.view(2)
    notebook.python("view.selected = 3")
    expect(result.locator(".page h3")).to_contain_text("Node 3")
    result.locator(".page h3").click()
    press(result, "ArrowDown")
    assert notebook.python("print(view.selected)") == "4"

    notebook.python("view._source.tensor = lambda *_: 1 / 0")
    press(result, "ArrowDown")
    expect(result.get_by_role("alert")).to_contain_text("ZeroDivisionError")

    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(result).to_have_css("background-color", "rgb(23, 25, 29)")


def test_notebook_7_and_a_saved_notebook_without_its_kernel(jupyter, page):
    notebook = jupyter.open(page, "seven.ipynb", [START + ".against"], app="notebook")
    view = notebook.view(0)
    expect(view.locator("figcaption b")).to_have_text(["Reference", "Suspect", "Replay", "Difference"])
    notebook.command("docmanager:save")
    shutil.copy(jupyter.folder / "seven.ipynb", jupyter.folder / "saved.ipynb")

    cell = jupyter.open(page, "saved.ipynb", app="notebook").cell(0)
    expect(cell.get_by_text("FAULT: segmenter_float.tflite")).to_be_visible()
    expect(cell.locator("td img").last).to_be_visible()
