"""Seeded damage to a file: to its bytes, or to one field of its structure, so that it still parses."""

import io
import re
import warnings
import zipfile
from contextlib import suppress

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

INTEGERS = (0, 1, -1, 2, 3, 4, 5, 7, -2, 9, 16, 17, 100, 127, -128, 65_536, 2**31 - 1, -(2**31))
FLOATS = (0.0, -1.0, 1e-38, 1e-9, 3e38, float("nan"), float("inf"))
NAMES = ("", "a/../../b", "\x1b[2J<script>", "x" * 3000, "\0", "é\n=1")
WORDS = (b"", b"0", b"-1", b"1e999", b"nan", b"99999999999", b"[]", b"[[1], 2]", b"null", b'"a"', b"true", b"{}")
_TOKEN = re.compile(rb"-?\d+(\.\d+)?|[A-Za-z_]\w*|\[[^\[\]]{0,40}\]")


def damage_bytes(data, random):
    data = bytearray(data)
    # Headers and tables lie at the ends, and the middle is mostly values.
    at = min(int(len(data) * random.random() ** random.choice((1, 4))), len(data) - 1)
    at, length = random.choice((at, at, len(data) - 1 - at)), random.choice((1, 2, 4, 16, 256))
    match random.randrange(7):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + length]
        case 2:
            data[at:at] = data[at : at + length]
        case 3:
            data[at : at + length] = random.choice((random.randbytes, bytes))(len(data[at : at + length]))
        case 4:
            data[at & ~3 : (at & ~3) + 4] = random.choice(INTEGERS).to_bytes(4, "little", signed=True)
        case _:
            data[at] ^= 1 << random.randrange(8)
    return bytes(data)


def damage_text(data, random):
    """Replace a number, name or short list with an odd one, or with another from the file."""
    start = random.choice((0, random.randrange(len(data))))
    start = data.rfind(b"\n", 0, start) + 1
    tokens = list(_TOKEN.finditer(data, start, start + random.choice((300, 3000))))
    if not tokens:
        return damage_bytes(data, random)
    old = random.choice(tokens)
    alike = [token[0] for token in tokens if token[0][:1].isalpha() == old[0][:1].isalpha()]
    number = b"%d" % random.choice(INTEGERS)
    new = random.choice((random.choice(WORDS), random.choice(alike), random.choice(alike), number))
    if old[0].startswith(b"[") and random.random() < 0.7:
        new = re.sub(rb"\d+", lambda found: random.choice((found[0], found[0], number)), old[0])
    return data[: old.start()] + new + data[old.end() :]


def _odd(value, random):
    """Another value of the same type."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | np.integer):
        return random.choice((int(value) + 1, int(value) - 1, random.randrange(24), random.choice(INTEGERS)))
    if isinstance(value, float | np.floating):
        return random.choice(FLOATS)
    return random.choice(NAMES) if isinstance(value, str) else random.choice(NAMES).encode()


def _edit_list(items, random, odd):
    at, choice = random.randrange(len(items)), random.randrange(8)
    if choice == 0:
        del items[:]
    elif choice == 1:
        del items[at]
    elif choice == 2:
        items.extend([items[at]])
    else:
        odd(at)


def _pick(places, random):
    """Each kind of field is as likely as any other, however many of it there are."""
    return random.choice(places[random.choice(sorted(places))])


def damage_tflite(data, random):
    root, places = schema.ModelT.InitFromPackedBuf(data, 0), {}

    def collect(record):
        kind = "Options" if type(record).__name__.endswith("OptionsT") else type(record).__name__
        for name, value in vars(record).items():
            # Flags that no sample sets, and weights, are left to `damage_bytes`.
            if value is not None and not re.search("(?i)offset|^size$|debug|external|large|2", name):
                weights = name == "data" and len(value) > 64
                places.setdefault((kind, name, weights), []).append((record, name))
            for item in value if isinstance(value, list) else [value]:
                if hasattr(item, "Pack"):
                    collect(item)

    collect(root)
    record, name = _pick(places, random)
    value = getattr(record, name)
    if isinstance(value, list | np.ndarray) and len(value):
        value = value.tolist() if isinstance(value, np.ndarray) else value

        def odd(at):
            value[at] = random.choice(value) if hasattr(value[at], "Pack") else _odd(value[at], random)
            value[at] = value[at] % 256 if name in ("data", "customOptions") else value[at]

        _edit_list(value, random, odd)
    else:
        value = [1] if isinstance(value, list | np.ndarray) else None if hasattr(value, "Pack") else _odd(value, random)
    setattr(record, name, value)
    builder = flatbuffers.Builder(len(data) + 4096)
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def damage_onnx(data, random):
    root, places, seen = onnx.ModelProto.FromString(data), {}, {}

    def collect(message):
        for field, value in message.ListFields():
            small = field.name == "raw_data" and len(value) <= 64
            places.setdefault((field.full_name, small), []).append((message, field))
            for item in value if field.is_repeated else [value]:
                if field.message_type:
                    collect(item)
                elif isinstance(item, str):
                    seen.setdefault("name" if field.name in ("input", "output") else field.name, []).append(item)

    collect(root)
    seen["op_type"] += [op.name for op in random.sample(_ONNX_OPS, 10)]
    message, field = _pick(places, random)
    value = getattr(message, field.name)

    def other(old):
        if isinstance(old, str) and random.random() < 0.7:
            return random.choice(seen.get(field.name, seen["name"]))
        return damage_bytes(old, random) if field.name == "raw_data" and old else _odd(old, random)

    def odd(at):
        if field.message_type:
            value[at].CopyFrom(random.choice(value))
        else:
            value[at] = other(value[at])

    if field.is_repeated:
        _edit_list(value, random, odd)
    elif field.message_type:
        message.ClearField(field.name)
    else:
        setattr(message, field.name, other(value))
    return root.SerializeToString()


_ONNX_OPS = sorted(onnx.defs.get_all_schemas(), key=lambda op: (op.name, op.since_version))


def damage_npy(data, random):
    array = np.load(io.BytesIO(data))
    kind = random.choice(("?", "u1", "i1", "i8", "u8", "f2", "f8", "c8", ">f4", "U3", "S2", "M8[s]", "i1,f4"))
    with np.errstate(all="ignore"):
        changed = random.choice(
            (
                lambda: array.astype("i4").astype(kind),
                lambda: np.zeros((), kind),
                lambda: random.choice((array.T, array.ravel(), array[None], array[..., :0], array[..., 1:])),
                lambda: np.full_like(array, random.choice(FLOATS)),
                lambda: np.full(array.shape, random.choice(FLOATS + INTEGERS)),
            )
        )()
    np.save(file := io.BytesIO(), changed)
    whole = file.getvalue()
    return whole if random.random() < 0.8 else damage_text(whole[:128], random) + whole[128:]


def damage_npz(data, random):
    """Damage one member, its name or its comment, and keep the checksums right."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        victim, choice = random.choice(old.infolist()), random.randrange(6)
        new.comment = damage_text(old.comment, random) if choice == 0 and old.comment else old.comment
        for member in old.infolist():
            content = old.read(member)
            if member is victim and choice == 1:
                member.filename = f"{random.choice(NAMES)}.npy"
            elif member is victim and choice == 2 and member.comment:
                member.comment = damage_text(member.comment, random)
            elif member is victim:
                content = damage_npy(content, random)
            new.writestr(member, content)
    return file.getvalue()


def damage_png(data, random):
    """The same picture, in an odd mode, size and format, and often with damaged bytes."""
    from PIL import Image

    picture = Image.open(io.BytesIO(data)).convert(
        random.choice(("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I", "F"))
    )
    picture = picture.resize((random.choice((1, 3, 32, 700)), random.choice((1, 3, 32))))
    picture.save(file := io.BytesIO(), random.choice(("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")))
    return damage_bytes(file.getvalue(), random) if random.random() < 0.7 else file.getvalue()


_BY_SUFFIX = {
    ".tflite": damage_tflite,
    ".onnx": damage_onnx,
    ".npy": damage_npy,
    ".npz": damage_npz,
    ".png": damage_png,
    **dict.fromkeys((".nnef", ".quant", ".log", ".txt", ".json", ".numpy", ""), damage_text),
}


def damage(path, random):
    """The file's content after damage. Most of it is structural, as broken bytes seldom get past a reader."""
    original = data = path.read_bytes()
    structural = _BY_SUFFIX.get(path.suffix)
    for _ in range(random.choice((0, 0, 1, 1, 1, 2, 4)) if structural else 0):
        # The format may have no room for a value, and the last change may have been too much for this one.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            data = structural(data, random)
    return damage_bytes(data, random) if data == original else data
