import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import modeldbg
from modeldbg.analysis.sweep.checkpoint import digest
from modeldbg.errors import InputError
from tests.builders.onnx import Builder


def stop_at(number):
    def progress(task, done, total):
        if task == "Comparing inputs" and done == number:
            raise KeyboardInterrupt

    return progress


def test_an_interrupted_sweep_goes_on_by_itself(pair, images, serial, cache):
    for number in (5, 12):
        with pytest.raises(KeyboardInterrupt):
            modeldbg.sweep(*pair, images, workers=1, progress=stop_at(number))
    result = modeldbg.sweep(*pair, iter(images), workers=1)
    assert result.resumed == 12 and result.to_json() == serial
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_nothing_is_reused_from_another_sweep(pair, images, tmp_path):
    model = shutil.copy(pair[1], tmp_path / "model.tflite")

    def resumed(suspect="modeldbg", data=images[:4], **options):
        return modeldbg.sweep(model, suspect, data, workers=1, checkpoint=tmp_path / "saved", **options).resumed

    def weighted(weight):
        return lambda a, b: weight * float(np.abs(a - b).max())

    assert [resumed(), resumed(), resumed(data=images[:6]), resumed(data=images[[0, 9, 2, 3]])] == [0, 4, 4, 3]
    assert [resumed("litert"), resumed("litert:reference"), resumed("litert")] == [0, 0, 4]
    assert [resumed(metric=weighted(1)), resumed(metric=weighted(2)), resumed(metric=weighted(1))] == [0, 0, 4]
    picture = [modeldbg.sample("triangle.png")]
    assert [resumed(data=picture, image=modeldbg.ImageOptions(bgr=bgr)) for bgr in (False, True, True)] == [0, 0, 1]
    shutil.copy(pair[0], model)
    assert resumed() == 0


def test_a_metric_is_known_by_its_code_and_what_it_names():
    def defined(body, limit):
        space = {"__name__": "notebook", "np": np, "limit": limit}
        exec(f"class Metric:\n def __call__(self, a, b): return {body}\nplain = lambda a, b: {body}", space)
        return [digest(metric) for metric in (space["Metric"](), space["plain"])]

    first = defined("np.max(a) > limit", 1)
    assert first == defined("np.max(a) > limit", 1)
    assert set(first).isdisjoint([*defined("np.max(a) > limit", 2), *defined("np.min(a) > limit", 1)])


def test_external_weights_count_as_the_model(tmp_path):
    net = Builder()
    net.op("Mul", net.input("x", [400]), np.ones(400, np.float32))
    model = net.save(tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    counts = []
    for value in (1, 1, 2):
        np.full(400, value, np.float32).tofile(tmp_path / "weights")
        counts.append(modeldbg.sweep(model, "modeldbg", 2, workers=1, checkpoint=tmp_path / "saved").resumed)
    assert counts == [0, 2, 0]


def test_another_file_is_never_taken_for_a_checkpoint(pair, images, tmp_path):
    (tmp_path / "notes").write_text("precious " * 200)
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE mine (x)")
    for path in (tmp_path / "notes", tmp_path / "other.db"):
        before = path.read_bytes()
        with pytest.raises(InputError, match=path.name):
            modeldbg.sweep(*pair, images, workers=1, checkpoint=path)
        assert path.read_bytes() == before
