"""The files of an NNEF model, whether in a folder or in an archive."""

import io
import lzma
import mmap
import posixpath
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from modeldbg.errors import InputError
from modeldbg.formats.beside import file_beside, is_present
from modeldbg.limits import limit

GRAPH, QUANTISATION = "graph.nnef", "graph.quant"
_LIMIT = "MODELDBG_MAX_ARCHIVE_BYTES"


class Container:
    """Files by their name beside the graph. An archive's names are only ever keys, and never become paths."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.found: dict[str, Path] = {}  # the files of a folder that have been asked for
        self._members: dict[str, memoryview] | None = None
        if path.is_dir():
            self._folder, self._graph = path, GRAPH
        elif _is_archive(path):
            self._members, self._graph = _beside_graph(_unpack(path), path), GRAPH
        else:
            self._folder, self._graph = path.parent, path.name

    def texts(self) -> tuple[str, str | None]:
        """The graph, and its quantisation if it has any."""
        quantisation = self._text(QUANTISATION) if self.has(QUANTISATION) else None
        return self._text(self._graph), quantisation

    def has(self, name: str) -> bool:
        inside = self._inside(name)
        if self._members is not None:
            return inside in self._members
        if inside not in self.found:
            real = file_beside(self._folder / self._graph, inside)
            if real is None:
                raise self._outside(name)
            if is_present(real):
                self.found[inside] = real
        return inside in self.found

    def read(self, name: str) -> bytes | memoryview:
        if not self.has(name):
            raise InputError(f"{self.describe(name)} is missing. Put the model's .dat files beside its graph.")
        if self._members is not None:
            return self._members[self._inside(name)]
        try:
            return self.found[self._inside(name)].read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {self.describe(name)}: {error.strerror}. Check its permissions.") from None

    def describe(self, name: str) -> str:
        return f"{name} of {self.path}"

    def _text(self, name: str) -> str:
        return str(self.read(name), "utf-8-sig", "replace")

    def _inside(self, name: str) -> str:
        inside = _tidy(name)
        if inside.startswith("../") or ":" in inside[:2]:
            raise self._outside(name)
        return inside

    def _outside(self, name: str) -> InputError:
        return InputError(f"{self.path} asks for {name!r}, which leads outside its own folder. Move that file in.")


def pack(files: Mapping[str, bytes]) -> bytes:
    """A plain tar archive."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def _tidy(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/").lstrip("/"))


def _is_archive(path: Path) -> bool:
    try:
        return tarfile.is_tarfile(path)
    except (EOFError, zlib.error):
        return True  # but a damaged one, which unpacking reports


def _unpack(path: Path) -> dict[str, memoryview]:
    """Spill the members into one nameless file and map it: a compressed archive cannot be read out of order."""
    try:
        with tarfile.open(path) as archive, tempfile.TemporaryFile() as spill:
            spans = _spill(archive, spill, path)
            spill.write(b"\0")  # an empty file cannot be mapped
            spill.flush()
            mapped = memoryview(mmap.mmap(spill.fileno(), 0, access=mmap.ACCESS_READ))
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        raise InputError(f"Cannot unpack {path}: {error}. If it is cut short or damaged, download it again.") from None
    return {name: mapped[span] for name, span in spans.items()}


def _spill(archive: tarfile.TarFile, spill: IO[bytes], path: Path) -> dict[str, slice]:
    spans: dict[str, slice] = {}
    total, allowed = 0, limit(_LIMIT)
    for member in archive:
        total += member.size + tarfile.BLOCKSIZE
        if total > allowed:
            raise InputError(f"{path} unpacks to over {allowed:,} bytes. If that size is meant, raise {_LIMIT}.")
        if member.islnk() and _tidy(member.linkname) in spans:
            spans[_tidy(member.name)] = spans[_tidy(member.linkname)]
        elif member.isfile() and (content := archive.extractfile(member)):
            spill.write(bytes(-spill.tell() % 64))  # BLAS needs aligned weights
            spans[_tidy(member.name)] = slice(spill.tell(), spill.tell() + member.size)
            shutil.copyfileobj(content, spill, 1 << 20)
    # A compressed stream's checksum is at its end, and is checked only when that is read.
    archive.fileobj.read(1 << 20)
    return spans


def _beside_graph(members: dict[str, memoryview], path: Path) -> dict[str, memoryview]:
    """People pack the folder itself as often as its content."""
    graphs = [name for name in members if posixpath.basename(name) == GRAPH]
    if GRAPH in graphs:
        return members
    if len(graphs) != 1:
        raise InputError(f"{path} holds {len(graphs) or 'no'} files named {GRAPH}. Give one model's folder or archive.")
    prefix = graphs[0].removesuffix(GRAPH)
    return {name.removeprefix(prefix): data for name, data in members.items() if name.startswith(prefix)}
