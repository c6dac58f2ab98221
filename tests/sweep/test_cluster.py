import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
import pytest

import modeldbg
from modeldbg.errors import InputError

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers, on loopback alone."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    with ExitStack() as stack:

        def start(*words):
            local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen([Path(sys.executable).parent / "dask", *words, *local], cwd=tmp_path)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--host", address)
        alone = ["--host", "127.0.0.1", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path / "workers"]
        workers = [start("worker", address, *alone) for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield address, client, workers


def test_a_cluster_that_loses_a_worker_gives_the_serial_result(cluster, tmp_path):
    (address, client, workers), home = cluster, tmp_path / "home"
    home.mkdir()
    pair = [home / "classifier_float.onnx", home / "classifier_qdq.onnx"]
    for path in pair:
        model = onnx.load(modeldbg.sample(path.name))
        onnx.save(model, path, save_as_external_data=True, location=f"{path.stem}.data", size_threshold=64)
    images = np.random.default_rng(0).uniform(-1, 1, (30, 3, 32, 32)).astype(np.float32)
    options = {"metric": lambda a, b: np.abs(a - b).max(), "checkpoint": False}
    serial, copies = modeldbg.sweep(*pair, images, workers=1, **options), []

    def progress(task, done, total):
        if (task, done) == ("Comparing inputs", 1):
            copies.extend((tmp_path / "workers").rglob("classifier_qdq.data"))
            home.rename(tmp_path / "hidden")  # the workers cannot read our files; we have mapped what we need
        elif (task, done) == ("Comparing inputs", 10):
            workers[0].kill()

    result = modeldbg.sweep(*pair, images, scheduler=address, progress=progress, **options)
    assert result.to_json() == serial.to_json() and result.counts["agree"] == 30
    assert len(copies) == 2 and workers[0].wait() == -9 and len(client.nthreads()) == 1
    assert sum(copy.exists() for copy in copies) == 1  # only the killed worker could not tidy up


def test_a_wrong_address_is_one_clear_error(pair):
    with pytest.raises(InputError, match="No dask scheduler"):
        modeldbg.sweep(*pair, 2, scheduler="nonsense://127.0.0.1:1")
