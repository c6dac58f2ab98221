"""`modeldbg lab`: JupyterLab on the user's own copy of the notebooks."""

import json
import os
import shutil
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from modeldbg.errors import InputError
from modeldbg.files import user_path, writing

TOUR = "01_tour.ipynb"
# Given on the command line, these win over any Jupyter configuration that the user has.
JUPYTER_OPTIONS = (
    "--ServerApp.ip=127.0.0.1",
    "--ServerApp.allow_remote_access=False",
    "--ServerApp.allow_root=True",  # in a container there is often no other user
    # By default JupyterLab fetches news and updates, and its extension manager queries PyPI.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def lab(
    model: Annotated[Path | None, typer.Argument(help="Open a notebook for this model in place of the tour.")] = None,
    folder: Annotated[Path, typer.Option(metavar="DIR", help="Where your notebooks are kept.")] = Path("~/modeldbg"),
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The first port to try.")] = 8888,
    browser: Annotated[bool, typer.Option(help="Open a browser, or only print the address.")] = True,
) -> None:
    """Open JupyterLab on the tour, or on a notebook ready for MODEL."""
    from modeldbg.text import printable

    folder = user_path(folder).resolve()
    notebook = prepare(folder, model)
    typer.echo(printable(f"Your notebooks are in {folder}. Files that are there already are never overwritten."))
    options = [*JUPYTER_OPTIONS, f"--ServerApp.root_dir={folder}", f"--ServerApp.port={port}"]
    options += [f"--LabApp.default_url=/lab/tree/{notebook.name}", *([] if browser else ["--no-browser"])]
    _serve(options)


def _serve(options: list[str]) -> None:
    """In this process, so that the token is an option, which wins, and yet in no command line that others can read."""
    import secrets

    from jupyterlab.labapp import LabApp

    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # the kernel that has modeldbg, and not one that the user has installed
    token = os.environ.get("JUPYTER_TOKEN") or secrets.token_urlsafe(32)
    server = LabApp.initialize_server(argv=[*options, f"--IdentityProvider.token={token}"])
    server.identity_provider.token_generated = True  # or the address is printed without it
    server.web_app.settings["page_config_hook"] = _without_offers
    server.start()


def _without_offers(handler: object, page: dict[str, Any]) -> dict[str, Any]:
    """JupyterLab offers to fetch news, even when there is nowhere to fetch it from, and to rebuild itself."""
    disabled = [*page["disabledExtensions"], "@jupyterlab/apputils-extension:announcements"]
    return page | {"disabledExtensions": disabled, "buildCheck": False}


def prepare(folder: Path, model: Path | None) -> Path:
    """Fill `folder` with whatever it lacks of the notebooks and samples. Gives the notebook to open."""
    from modeldbg.api.samples import bundled, samples
    from modeldbg.formats import load

    if model is not None:
        load(model)  # a bad file is better reported here than in the browser
    copies = {folder / file.name: file for file in bundled("notebooks").glob("*.ipynb")}
    copies |= {folder / "sample_models" / name: file for name, file in samples().items()}
    try:
        (folder / "sample_models").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot keep notebooks in {folder}: {error.strerror}. Choose another --folder.") from None
    for target, source in copies.items():
        if not os.path.lexists(target):
            with source.open("rb") as original, writing(target) as copy:
                shutil.copyfileobj(original, copy)
    return folder / TOUR if model is None else _notebook_for(user_path(model).absolute(), folder)


def _notebook_for(model: Path, folder: Path) -> Path:
    """The notebook that an earlier call made for this model, or a new one under a name that is free."""

    stem = "".join(c if c.isascii() and c.isalnum() else "_" for c in model.stem)[:60]
    candidates = (folder / f"debug_{stem}{f'_{n}' if n > 1 else ''}.ipynb" for n in count(1))
    target = next(path for path in candidates if not os.path.lexists(path) or _model_of(path) == str(model))
    if not target.exists():
        with writing(target) as file:
            file.write(json.dumps(_starter(model), indent=1).encode())
    return target


def _model_of(notebook: Path) -> str | None:
    try:
        return json.loads(notebook.read_bytes())["metadata"]["modeldbg"]["model"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _starter(model: Path) -> dict[str, Any]:
    steps = {
        # The path enters as a string literal and nowhere else, so no file name can become code or markup.
        "# Your model\n\nRun the cells in order. `inputs` may be an image or `.npz` file, an array, or a dict of "
        "arrays by name; `None` is seeded random data.": (
            f"import modeldbg\n\nmodel = modeldbg.load({str(model)!r})\ninputs = None\nmodel"
        ),
        "## What could go wrong with it?": "modeldbg.inspect(model)",
        "## Does its runtime get it right?\n\nIn place of `None`, the format's usual runtime, give another runtime's "
        "name, tensors recorded on a device, or a converted model.": "modeldbg.compare(model, None, inputs)",
        "## Step through it": "debugger = modeldbg.debug(model, inputs)\ndebugger",
    }
    cells: list[dict[str, Any]] = []
    for text, code in steps.items():
        cells.append({"cell_type": "markdown", "source": text})
        cells.append({"cell_type": "code", "source": code, "outputs": [], "execution_count": None})
    return {
        "cells": [{"id": f"cell-{n}", "metadata": {}, **cell} for n, cell in enumerate(cells)],
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "modeldbg": {"model": str(model)},
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
