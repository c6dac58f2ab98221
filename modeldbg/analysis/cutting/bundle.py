"""The folder that a cut is written as: built aside, checked by running its script, and only then put in place."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.machinery import all_suffixes
from pathlib import Path

from modeldbg import formats
from modeldbg.analysis.cutting.excerpt import Excerpt
from modeldbg.analysis.cutting.random_weights import Randomiser
from modeldbg.analysis.isolation import untyped
from modeldbg.errors import InputError
from modeldbg.files import check_output, writing
from modeldbg.graph import Model, Value
from modeldbg.tensors.npz import write_npz
from modeldbg.text import quoted_list, shorten

SCRIPT, INPUTS, EXPECTED = "run.py", "inputs.npz", "expected.npz"
_MARK = "# Written by modeldbg, which replaces these files if it cuts into this folder again.\n"


class Bundle:
    """Files in the making. `model` is the cut, as read back from its file."""

    model: Model

    def __init__(self, scratch: Path, original: Model) -> None:
        self.scratch, self.format = scratch, formats.format_named(original.format)
        self.model_name = f"model{self.format.SUFFIX}"
        self.names = [self.model_name, INPUTS, EXPECTED, SCRIPT]

    def put_model(self, cut: Excerpt) -> None:
        for name, source in cut.external.items():
            if name not in self.names[4:]:
                self._put_weights(name, source)
        # A new file each time, as the last one may still be mapped.
        with writing(self.scratch / self.model_name) as file:
            file.write(cut.data)
        self.model = formats.load(self.scratch / self.model_name)

    def _put_weights(self, name: str, source: Path) -> None:
        # Python would import such a file in place of a library that the script asks for.
        if name.lower().endswith(tuple(all_suffixes())) or Path(name.lower()).parts[0] in self.names:
            raise InputError(f"The weights file {shorten(name)!r} cannot go beside a script. Cut with --nodes instead.")
        (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, self.scratch / name)
        self.names.append(name)

    def randomised(self, cut: Excerpt, seed: int) -> Excerpt:
        """`cut`, which has no external weights, written again with random ones."""
        self.put_model(cut)
        randomiser = Randomiser(self.model, seed)
        model, inputs = randomiser.model(), randomiser.inputs(cut.inputs)
        data = self.format.cut(model, model.graph, model.graph.order, model.graph.outputs, untyped(inputs))
        note = "The weights and real-valued inputs are random. Names, shapes, options and single numbers are not"
        kept = quoted_list(randomiser.kept)
        note += f", nor are these tables, which steer the model: {kept}." if kept else "."
        return replace(cut, data=data, inputs=inputs, notes=(*cut.notes, note))

    def put_check(self, inputs: Mapping[str, Value], expected: Mapping[str, Value], script: str) -> None:
        for name, values in ((INPUTS, inputs), (EXPECTED, expected)):
            with writing(self.scratch / name) as file:
                write_npz(file, values)
        with writing(self.scratch / SCRIPT) as file:
            file.write((_MARK + script).encode())


@contextmanager
def bundling(folder: Path, original: Model, sources: Iterable[Path]) -> Iterator[Bundle]:
    """A bundle whose files move into `folder` once the block has finished without error."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder to write to.")
    nearest = next(parent for parent in (folder.absolute(), *folder.absolute().parents) if parent.exists())
    sources = [*sources, *original.files]
    try:
        with tempfile.TemporaryDirectory(".partial", ".cut.", nearest, ignore_cleanup_errors=True) as scratch:
            bundle = Bundle(Path(scratch), original)
            _check_free(folder, bundle.names, sources)
            yield bundle
            _check_free(folder, bundle.names, sources)
            for name in bundle.names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (bundle.scratch / name).replace(folder / name)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Free some space or choose another path.") from error


def _check_free(folder: Path, names: Iterable[str], sources: Iterable[Path]) -> None:
    """Only the files of an earlier cut may be replaced."""
    ours = (folder / SCRIPT).is_file() and (folder / SCRIPT).read_bytes().startswith(_MARK.strip().encode())
    for path in (folder / name for name in names if (folder / name).exists()):
        check_output(path, sources)
        if not ours:
            raise InputError(f"{path} exists, and is not from an earlier cut. Choose another folder.")
