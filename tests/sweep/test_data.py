import shutil

import numpy as np
import pytest

import modeldbg
from modeldbg.errors import InputError


def test_every_form_of_a_data_set_gives_the_same_result(pair, images, serial, tmp_path):
    def reusing_a_buffer():
        buffer = np.empty_like(images[0])
        for image in images:
            buffer[:] = image
            yield buffer

    np.save(tmp_path / "stack.npy", images)
    np.savez(tmp_path / "stack.npz", images)
    for form in (list(images), {"image": images}, reusing_a_buffer(), tmp_path / "stack.npy", tmp_path / "stack.npz"):
        assert modeldbg.sweep(*pair, form, workers=1).to_json() == serial


def test_a_folder_as_people_keep_one(pair, images, tmp_path):
    folder = tmp_path / "photos"
    (folder / "more").mkdir(parents=True)
    shutil.copy(modeldbg.sample("triangle.png"), folder / "10.PNG")
    np.save(folder / "2.npy", images[0])
    np.savez(folder / "more" / "3.npz", image=images[1])
    (folder / "more" / "again").symlink_to(folder)
    for name in (".DS_Store", "labels.txt", "cut.png"):
        (folder / name).write_text("not a picture")
    result = modeldbg.sweep(*pair, folder, workers=1)
    assert [row.name for row in result.inputs] == ["2.npy", "10.PNG", "more/3.npz"]
    assert [failure.name for failure in result.failures] == ["cut.png"]
    assert result.verdict == "inconclusive" and "cut.png" in repr(result) and "labels.txt" in repr(result)
    with pytest.raises(InputError, match="input"):
        result.save_json(folder / "2.npy")


def test_a_loader_that_raises_loses_only_that_input(pair, images):
    result = modeldbg.sweep(*pair, map(lambda i: images[1 // (i - 1)], range(4)), workers=1)  # noqa: C417
    assert [row.index for row in result.inputs] == [0, 2, 3] and "ZeroDivisionError" in result.failures[0].reason


def test_no_data_set_is_one_clear_error(pair, images, tmp_path):
    (tmp_path / "empty").mkdir()
    uneven = {"a": images, "b": images[:2]}
    for nothing in (None, [], iter([]), 0, 1.5, tmp_path / "empty", tmp_path / "missing", uneven):
        with pytest.raises(InputError):
            modeldbg.sweep(*pair, nothing, workers=1)
    with pytest.raises(InputError, match="does not read tflite"):
        modeldbg.sweep(pair[0], "onnxruntime", images)
