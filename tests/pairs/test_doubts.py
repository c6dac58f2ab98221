"""A comparison of two models that could not tell says why."""

import modeldbg


def test_the_headline_is_the_doubt_and_not_an_earlier_remark(runtime):
    def broken(path, inputs):
        raise ValueError("no such device")

    model = modeldbg.sample("classifier_float.onnx")
    result = modeldbg.compare(model, model, reference=runtime("onnxruntime"), runtime=broken)
    assert result.verdict == "inconclusive"
    assert [note.kind for note in result.notes[:2]] == ["cannot_run", "reference"]
    assert "does not run on" in " ".join(repr(result).partition("\n\n")[0].split())
