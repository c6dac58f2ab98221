import json
import os
import re
import shutil
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import nbformat
import psutil
import pytest

from modeldbg import sample
from modeldbg.cli.lab import prepare
from tests.browser.driving import CHROMIUM, READY, Notebook, chromium, new_page

# A user's own configuration must neither open the server up nor break the lessons.
CARELESS = "c.ServerApp.ip = '127.0.0.2'\nc.ServerApp.token = ''\nc.IdentityProvider.token = ''\n"
OTHER_KERNEL = {"argv": ["false"], "display_name": "Another Python", "language": "python"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """`modeldbg lab` in a new home. Gives its process and the address that it prints."""
    home = tmp_path_factory.mktemp("home")
    (config := home / ".jupyter").mkdir()
    for name in ("jupyter_server_config.py", "jupyter_lab_config.py"):
        (config / name).write_text(CARELESS + "c.LabApp.expose_app_in_browser = True\n")
    (kernel := home / ".local/share/jupyter/kernels/python3").mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps(OTHER_KERNEL))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JUPYTER", "XDG"))}
    command = [sys.executable, "-m", "modeldbg", "lab", "--no-browser", "--port", "0"]
    with (log := home / "log").open("w") as file:
        process = psutil.Popen(command, env=environment | {"HOME": str(home)}, stdout=file, stderr=file)
    try:
        for _ in range(600):
            if found := re.search(r"http://127\.0\.0\.1:[1-9]\S*\s", log.read_text()):
                break
            with pytest.raises(psutil.TimeoutExpired):
                process.wait(0.2)
        yield process, found[0].strip()
    finally:
        process.terminate()
        process.wait()


def test_it_listens_on_loopback_alone_and_wants_the_token_that_it_prints(lab):
    process, address = lab
    assert {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    contents, token = address.split("/lab")[0] + "/api/contents", address.split("token=")[1]
    assert len(token) >= 32 and token not in " ".join(process.cmdline())
    client = build_opener(ProxyHandler({}))
    with pytest.raises(HTTPError, match="403"):
        client.open(contents)
    listed = {entry["name"] for entry in json.load(client.open(f"{contents}?token={token}"))["content"]}
    assert {"01_tour.ipynb", "08_bug_report.ipynb", "sample_models"} <= listed


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_address_opens_the_tour_and_running_it_shows_the_fault(lab):
    with chromium() as browser:
        page = new_page(browser, height=3000)
        page.goto(lab[1])
        Notebook(page).command("notebook:run-all-cells")
        assert "half_pixel_centers" in page.locator(READY).first.inner_text()
        controls = page.locator(".widget-interact")
        controls.get_by_text("Laptop: node 0 CONV_2D").wait_for()
        controls.get_by_role("slider").press("End")
        controls.get_by_text("Laptop: node 13 SOFTMAX").wait_for()
        assert not page.get_by_text("Jupyter news").count()
        assert (page.outside, page.errors) == ([], [])


def test_edits_are_kept_and_what_was_deleted_comes_back(tmp_path):
    tour = prepare(tmp_path, None)
    tour.write_text("mine")
    (picture := tmp_path / "sample_models/shapes.png").unlink()
    assert prepare(tmp_path, None).read_text() == "mine"
    assert picture.read_bytes() == sample("shapes.png").read_bytes()


def test_each_model_gets_a_notebook_of_its_own_and_keeps_it(tmp_path):
    models = [tmp_path / folder / "model.tflite" for folder in "ab"]
    for model in models:
        model.parent.mkdir()
        shutil.copy(sample("classifier_int8.tflite"), model)
    first, second = (prepare(tmp_path, model) for model in models)
    edited = first.read_text().replace("Your model", "My model")
    first.write_text(edited)
    assert (prepare(tmp_path, models[0]), first.read_text()) == (first, edited)
    assert second != first


def test_a_models_notebook_runs_whatever_the_file_is_called(tmp_path):
    model = shutil.copy(sample("classifier_int8.tflite"), tmp_path / 'it\'s "é" <b>\n.tflite')
    notebook, names = nbformat.read(prepare(tmp_path / "lab", model), 4), {}
    nbformat.validate(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    assert names["debugger"].model.path == model


@pytest.mark.parametrize(("arguments", "message"), [(["junk"], "junk"), (["--folder", "junk"], "another --folder")])
def test_bad_arguments_get_one_error_before_jupyter_starts(tmp_path, arguments, message):
    (tmp_path / "junk").write_text("not a model")
    command = [sys.executable, "-m", "modeldbg", "lab", "--no-browser", *arguments]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}, capture_output=True)
    assert done.returncode == 2 and message.encode() in done.stderr and b"Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["junk"]
