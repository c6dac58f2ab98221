import numpy as np
import pytest
from playwright.sync_api import expect

import modeldbg
from tests.browser.driving import new_page, open_report, pixels, press, settled, tab
from tests.views.faults import HOSTILE, one_bad_element, upscale

FAULT = (0xD9, 0x48, 0x0F)


@pytest.fixture
def show(page, tmp_path):
    def show(result, **options):
        result.save_report(tmp_path / "report.html", **options)
        return open_report(page, tmp_path / "report.html")

    return show


def test_it_opens_on_the_fault_with_its_evidence(show):
    result = upscale()
    view = show(result)
    expect(view.locator(".verdict")).to_contain_text("Node 12: RESIZE_BILINEAR ignores half_pixel_centers")
    expect(view.locator("figcaption b")).to_have_text(["Reference", "Suspect", "Replay", "Difference"])
    assert (pixels(view.get_by_label("Graph", exact=True)) == FAULT).all(-1).sum() > 1000
    reference, suspect, replay = (pixels(view.get_by_label(side)) for side in ("reference", "suspect", "replay"))
    assert np.abs(replay - suspect).mean() < 0.1 < 1 < np.abs(reference - suspect).mean()

    difference = result.suspect["upscaled"] - result.local["upscaled"]
    worst = np.unravel_index(np.abs(difference).argmax(), difference.shape)
    expect(view.locator(".readout b")).to_have_text(str([int(i) for i in worst]))
    expect(view.locator(".readout")).to_contain_text(f"{abs(difference[worst]):.4g}")
    expect(view.locator(".remarks")).to_contain_text("exact values")
    expect(tab(view, "This element").locator(".differing").first).to_contain_text("asymmetric")
    expect(tab(view, "Causes tried").locator("tr.matched").first).to_contain_text("resize.coordinates")
    expect(tab(view, "About")).to_contain_text("modeldbg compare segmenter_float.tflite")
    view.get_by_role("button", name="Classes").click()
    expect(view.locator("[data-layer=difference]")).to_contain_text("another class wins")


def test_nodes_are_reached_by_strip_search_table_and_keys(show, page):
    view = show(upscale())
    title = view.locator(".page h3")
    view.get_by_label("Nodes in execution order").click(position={"x": 50, "y": 20})
    expect(title).to_contain_text("Node 0")
    press(view, "ArrowDown", "ArrowDown")
    expect(title).to_contain_text("Node 2")
    press(view, "/")
    page.keyboard.type("softmax")
    expect(view.locator(".tensor")).to_have_attribute("data-tensor", "probabilities")
    view.get_by_role("searchbox").fill("")
    view.get_by_role("button", name="Table").click()
    view.locator(".graphs").get_by_role("button", name="Local").click()
    view.locator(".graphs tbody tr").first.click()
    expect(title).to_contain_text("Node 12")


def test_one_bad_element_in_millions_is_seen_and_can_be_read(show, tmp_path):
    view = show(one_bad_element(tmp_path, (1500, 1500), (300, 1200)))
    expect(view.locator(".remarks")).to_contain_text("preview")
    picture = pixels(view.get_by_label("difference"))
    row, column = np.argwhere((picture == (0x0B, 0x3D, 0x78)).all(-1)).mean(0) / picture.shape[:2]
    assert (row, column) == pytest.approx((0.2, 0.8), abs=0.02)
    press(view, "w")
    expect(view.locator(".remarks")).to_contain_text("exact values")
    expect(view.locator(".readout")).to_contain_text("suspect \N{MINUS SIGN}7.5")


def test_a_name_stays_text(show, page, tmp_path):
    view = show(one_bad_element(tmp_path, (4, 4), (1, 2), name=HOSTILE))
    expect(tab(view, "Node").locator("h3")).to_contain_text(HOSTILE)
    for each in view.get_by_role("tab").all():
        each.click()
        settled(view)
        assert page.locator("img").count() == 0
    assert page.title().startswith("model.onnx")


def test_two_models_are_shown_side_by_side_and_linked(show):
    result = modeldbg.compare(modeldbg.sample("bert.tflite"), modeldbg.sample("bert_planted_fault.onnx"))
    view = show(result)
    graphs = view.get_by_label("Graph", exact=True).all()
    assert [(pixels(graph) == FAULT).all(-1).sum() > 500 for graph in graphs] == [True, True]
    shown = view.locator(".tensor").get_attribute("data-tensor")
    view.locator("dt:text('In the second model') + dd button").last.click()
    expect(tab(view, "Node").locator("h3")).to_contain_text(f"Node {result.findings[0].other_nodes[-1]}")
    expect(view.locator(".tensor")).to_have_attribute("data-tensor", shown)


def test_an_inspection_leads_into_subgraphs(show):
    view = show(modeldbg.inspect(modeldbg.sample("gpt_flex.tflite"), target="litert"))
    expect(view.locator(".page")).to_contain_text("FlexRoll")
    view.get_by_role("searchbox").fill("while")
    view.get_by_role("button", name="body", exact=True).click()
    expect(view.locator(".path")).to_contain_text("1 WHILE body")


def test_it_follows_a_dark_narrow_and_dense_screen(browser, tmp_path):
    upscale().save_report(tmp_path / "report.html")
    page = new_page(browser, 480, 800, color_scheme="dark", device_scale_factor=2)
    view = open_report(page, tmp_path / "report.html")
    expect(view).to_have_css("background-color", "rgb(23, 25, 29)")
    assert view.evaluate("root => root.scrollWidth <= innerWidth")
    assert view.get_by_label("suspect").evaluate("canvas => canvas.width / canvas.clientWidth") == 2
    assert page.errors == []
