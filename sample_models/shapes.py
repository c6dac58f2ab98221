"""Synthetic pictures of shapes, with the right answers. Pixels run from -1 to 1, in NHWC."""

import numpy as np
from numpy.typing import NDArray

SHAPES = ("circle", "square", "triangle")
COLOURS = np.array([[0.8, -0.5, -0.5], [-0.5, 0.6, -0.4], [-0.5, -0.2, 0.9]])  # in scenes: red, green, blue

Pictures = tuple[NDArray[np.float32], NDArray[np.int64]]


def outline(shape: int, size: int, row: float, column: float, radius: float, angle: float) -> NDArray[np.bool_]:
    """The pixels inside a shape."""
    down, right = np.ogrid[:size, :size]
    y, x = down - row, right - column
    if SHAPES[shape] == "circle":
        return np.hypot(y, x) < 0.85 * radius
    sides, reach = (4, 0.75) if SHAPES[shape] == "square" else (3, 0.6)
    normals = angle + np.arange(sides) * 2 * np.pi / sides
    return np.all([y * np.cos(normal) + x * np.sin(normal) < reach * radius for normal in normals], axis=0)


def scene(rng: np.random.Generator, size: int, placed: list[tuple[int, float, float, float, float]]) -> Pictures:
    """A picture of (shape, row, column, radius, angle), and its labels: 0 for background, 1 + shape elsewhere."""
    ramp = np.linspace(-0.2, 0.2, size)
    picture = rng.uniform(-0.3, 0.1) + rng.uniform(-1, 1) * ramp[:, None, None] + np.zeros((size, size, 3))
    labels = np.zeros((size, size), np.int64)
    for shape, *pose in placed:
        inside = outline(shape, size, *pose)
        picture[inside], labels[inside] = COLOURS[shape] + rng.normal(0, 0.1, 3), 1 + shape
    return _with_noise(rng, picture), labels


def scenes(rng: np.random.Generator, count: int, size: int = 128) -> Pictures:
    """Random scenes, each with one of every shape."""
    low, high = np.array([[0.15, 0.15, 0.14], [0.85, 0.85, 0.26]]) * size
    drawn = [
        scene(rng, size, [(shape, *rng.uniform(low, high), rng.uniform(0, 7)) for shape in rng.permutation(3)])
        for _ in range(count)
    ]
    return np.stack([picture for picture, _ in drawn]), np.stack([labels for _, labels in drawn])


def showcase() -> Pictures:
    """The scene in shapes.png."""
    return scene(np.random.default_rng(1), 128, [(0, 36, 36, 27, 0), (1, 46, 93, 27, 0.3), (2, 96, 58, 31, 0)])


def singles(rng: np.random.Generator, count: int, size: int = 32) -> tuple[*Pictures, NDArray[np.float64]]:
    """Pictures of one bright shape in any colour, which shape each is, and the share of the picture that it covers."""
    shapes = rng.integers(0, len(SHAPES), count)
    low, high = np.array([[0.42, 0.42, 0.25], [0.58, 0.58, 0.38]]) * size
    inside = np.stack([outline(shape, size, *rng.uniform(low, high), rng.uniform(-0.3, 0.3)) for shape in shapes])
    ink, paper = rng.uniform(0.1, 0.9, (count, 1, 1, 3)), rng.uniform(-0.8, -0.3, (count, 1, 1, 3))
    return _with_noise(rng, np.where(inside[..., None], ink, paper)), shapes, inside.mean((1, 2))


def _with_noise(rng: np.random.Generator, pictures: NDArray[np.float64]) -> NDArray[np.float32]:
    return np.clip(pictures + rng.normal(0, 0.04, pictures.shape), -1, 1).astype(np.float32)
