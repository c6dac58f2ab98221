"""Choosing a model's dynamic sizes: from the inputs, from --dim, or else by what each axis is for."""

from collections.abc import Mapping
from dataclasses import dataclass

from modeldbg.errors import InputError
from modeldbg.graph import Dim, Model
from modeldbg.tensors.usage import total_strides, uses, words
from modeldbg.text import listing, shape_text, shorten

IMAGE_SIDE, TOKENS, SAMPLES = 224, 16, 512
_STATE_WORDS = {"state", "states", "hidden", "cache", "h", "c", "hx", "cx"}


@dataclass(frozen=True)
class Axis:
    """A dynamic axis of an input. `role` is batch, height, width, channels, past, total or length."""

    key: str
    position: int
    declared: str | None
    role: str

    @property
    def names(self) -> tuple[str, ...]:
        """What --dim may call it, the most particular first."""
        return (f"{self.key}:{self.position}", *([self.declared] if self.declared else []), self.role)

    @property
    def name(self) -> str:
        return self.names[1]


@dataclass(frozen=True)
class Sizes:
    shapes: Mapping[str, tuple[int, ...]]
    guessed: Mapping[str, int]  # by the name that --dim takes
    past: int = 0  # how many earlier positions the inputs' caches hold


def image_layout(model: Model, key: str) -> str | None:
    """The order of an input's axes, such as "NHWC", if its shape could hold an image."""
    shape = model.graph.tensors[key].shape
    if shape is None or len(shape) not in (2, 3, 4):
        return None
    layouts = {4: ["NCHW", "NHWC"], 3: ["CHW", "HWC"], 2: []}[len(shape)]
    if model.format == "tflite":
        layouts.reverse()
    fitting = [layout for layout in layouts if shape[layout.index("C")] in (1, 3, 4)]
    if fitting:
        # A leading 1 of three axes is a batch as much as a channel: both lay the pixels out alike.
        return fitting[0]
    if len(shape) == 4:
        return layouts[0] if not isinstance(shape[layouts[0].index("C")], int) else None
    return "NHW" if len(shape) == 3 else "HW"


def dynamic_axes(model: Model) -> list[Axis]:
    axes = []
    for key in model.graph.inputs:
        shape = model.graph.tensors[key].shape or ()
        for position, dim in enumerate(shape):
            if not isinstance(dim, int):
                axes.append(Axis(key, position, dim, _role(model, key, shape, position)))
    return axes


def _role(model: Model, key: str, shape: tuple[Dim, ...], position: int) -> str:
    name = str(shape[position]).lower()
    if "total" in name or "+" in name:
        return "total"
    for role in ("batch", "past", "height", "width"):
        if role in name:
            return role
    letter = _pictured(model, key)[position : position + 1]
    if letter in ("H", "W", "C"):
        return {"H": "height", "W": "width", "C": "channels"}[letter]
    if any(word in name for word in ("seq", "len", "time", "frame", "sample")):
        return "length"
    return "batch" if (position == 0 and len(shape) > 1) or words(model, key) & _STATE_WORDS else "length"


def _pictured(model: Model, key: str) -> str:
    """The layout of an input that is surely an image, or else nothing."""
    layout = image_layout(model, key) or ""
    if len(layout) == 4:
        return layout
    shape = model.graph.tensors[key].shape or ()
    coloured = "C" in layout and shape[layout.index("C")] == 3
    return layout if coloured and any(node.family in ("conv", "resize") for _, node, _ in uses(model, key)) else ""


def choose_sizes(
    model: Model,
    dims: Mapping[str, int] | None = None,
    given: Mapping[str, tuple[int, ...]] | None = None,
    pictures: Mapping[str, tuple[int, int]] | None = None,
) -> Sizes:
    """Each input's shape. `given` has the shapes of arrays, and `pictures` the height and width of image files."""
    axes, dims, given = dynamic_axes(model), dict(dims or {}), given or {}
    _check_dims(model, axes, dims)
    # Axes of one declared name are one size; so are batches, whatever they are called.
    seen = {axis.name: given[axis.key][axis.position] for axis in axes if axis.key in given}
    chosen: dict[Axis, int] = {}
    for axis in axes:
        asked = next((dims[name] for name in axis.names if name in dims), None)
        size = given[axis.key][axis.position] if axis.key in given else asked
        if asked is not None and size != asked:
            raise InputError(
                f"Input {shorten(axis.key)!r} has shape {shape_text(given[axis.key])}, but {axis.name} is set to "
                f"{asked}. Leave that --dim out, or give an input of that size."
            )
        if size is not None or axis.name in seen:
            chosen[axis] = seen[axis.name] if size is None else size
    guessed: dict[str, int] = {}
    for axis in sorted((axis for axis in axes if axis not in chosen), key=lambda axis: axis.role == "total"):
        shared = [size for other, size in chosen.items() if axis.declared and other.declared == axis.declared]
        chosen[axis] = shared[0] if shared else _guess(model, axis, chosen, (pictures or {}).get(axis.key))
        guessed.setdefault(axis.name, chosen[axis])
    shapes = {key: list(model.graph.tensors[key].shape or ()) for key in model.graph.inputs}
    for axis, size in chosen.items():
        shapes[axis.key][axis.position] = size
    fixed = {key: tuple(int(size or 0) for size in shape) for key, shape in shapes.items()}
    return Sizes({**fixed, **given}, guessed, _size_of("past", chosen) or 0)


def _size_of(role: str, chosen: Mapping[Axis, int]) -> int | None:
    return next((size for axis, size in chosen.items() if axis.role == role), None)


def _guess(model: Model, axis: Axis, chosen: Mapping[Axis, int], picture: tuple[int, int] | None) -> int:
    if axis.role in ("height", "width"):
        side = 0 if axis.role == "height" else 1
        strides, squeezed = total_strides(model, axis.key, (image_layout(model, axis.key) or "").endswith("C"))
        wanted = picture[side] if picture else IMAGE_SIDE
        if picture and squeezed[1 - side]:
            wanted = wanted * strides[1 - side] // picture[1 - side]
        # Paths that shrink and grow again meet only at a multiple of the total stride.
        return strides[side] * (1 if squeezed[side] else max(1, round(wanted / strides[side])))
    if axis.role == "total":
        return (_size_of("past", chosen) or 0) + (_size_of("length", chosen) or 1)
    if axis.role == "length":
        tensor = model.graph.tensors[axis.key]
        last = axis.position == len(tensor.shape or ()) - 1
        waveform = last and tensor.dtype is not None and tensor.dtype.kind == "f"
        return _size_of("length", chosen) or (SAMPLES if waveform else TOKENS)
    return _size_of(axis.role, chosen) or {"batch": 1, "past": 0, "channels": 3}[axis.role]


def _check_dims(model: Model, axes: list[Axis], dims: Mapping[str, int]) -> None:
    known = {name for axis in axes for name in axis.names}
    for name, size in dims.items():
        if name not in known:
            names = listing(list(dict.fromkeys(shorten(axis.name) for axis in axes)), 12)
            have = f"It has {names}." if axes else "All its sizes are fixed, so leave --dim out."
            raise InputError(f"{model.name} has no dynamic size {name!r}. {have}")
        if not hasattr(size, "__index__") or size < 0:
            raise InputError(f"The size {name} is {size!r}; give a whole number, 0 or more.")
