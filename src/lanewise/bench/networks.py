"""The distinct layers of five networks at batch 1, derived from their block tables.

The CNNs are timm's, on a 224 x 224 image, with batch norm folded into the convolutions.
"""

from __future__ import annotations

from lanewise.bench.datasets import Dataset
from lanewise.bench.fixture import Shape

# Expanded channels, window, stride, result channels, squeezed channels (0 for none), activation.
_Block = tuple[int, int, int, int, int, str]

# Each stage's width and first stride. Blocks after a stage's second only repeat that one.
_RESNET = ((64, 1), (128, 2), (256, 2), (512, 2))

_MOBILENET_V3: tuple[_Block, ...] = (
    (16, 3, 1, 16, 0, "relu"),
    (64, 3, 2, 24, 0, "relu"),
    (72, 3, 1, 24, 0, "relu"),
    (72, 5, 2, 40, 24, "relu"),
    (120, 5, 1, 40, 32, "relu"),
    (240, 3, 2, 80, 0, "hard_swish"),
    (200, 3, 1, 80, 0, "hard_swish"),
    (184, 3, 1, 80, 0, "hard_swish"),
    (480, 3, 1, 112, 120, "hard_swish"),
    (672, 3, 1, 112, 168, "hard_swish"),
    (672, 5, 2, 160, 168, "hard_swish"),
    (960, 5, 1, 160, 240, "hard_swish"),
)

# Expansion, window, first stride, result channels, blocks.
_EFFICIENTNET_B0 = (
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
)

_CLASSES = 1000


class _Walk:
    """Follows an image through a network, noting each layer's operator and parameters."""

    def __init__(self) -> None:
        self.layers: list[tuple[str, dict[str, object]]] = []
        self.channels, self.side = 3, 224

    def note(self, operator: str, shape: Shape, **parameters: object) -> None:
        self.layers.append((operator, {"shape": shape, **parameters}))

    def window(self, operator: str, size: int, stride: int, **parameters: object) -> None:
        self._image(operator, size=size, stride=stride, padding=size // 2, **parameters)
        self.side //= stride

    def conv(
        self, filters: int, size: int, stride: int, activation: str | None, residual: bool = False
    ) -> None:
        self.window("conv", size, stride, filters=filters, activation=activation, residual=residual)
        self.channels = filters

    def shortcut(self, filters: int, stride: int) -> None:
        """The projection beside a block that changes the shape."""
        before = self.channels, self.side
        if (filters, stride) != (self.channels, 1):
            self.conv(filters, 1, stride, None)
        self.channels, self.side = before

    def global_pool(self) -> None:
        self._image("global_pool")
        self.side = 1

    def inverted_residual(self, block: _Block, excite: str, gate: str) -> None:
        expanded, size, stride, filters, squeezed, activation = block
        residual = (filters, stride) == (self.channels, 1)
        if expanded != self.channels:
            self.conv(expanded, 1, 1, activation)
        self.window("depthwise", size, stride, activation=activation)
        if squeezed:
            side = self.side
            self.global_pool()
            self.conv(squeezed, 1, 1, excite)
            self.conv(expanded, 1, 1, gate)
            self.side = side
        self.conv(filters, 1, 1, None, residual)

    def classifier(self) -> None:
        self.note("fully_connected", (1, self.channels, _CLASSES))

    def _image(self, operator: str, **parameters: object) -> None:
        self.note(operator, (self.channels, self.side, self.side), layout="NHWC", **parameters)


def _resnet(bottleneck: bool) -> _Walk:
    walk = _Walk()
    walk.conv(64, 7, 2, "relu")
    walk.window("pool", 3, 2, op="max")
    for width, first_stride in _RESNET:
        for stride in (first_stride, 1):
            walk.shortcut(4 * width if bottleneck else width, stride)
            if bottleneck:
                walk.conv(width, 1, 1, "relu")
                walk.conv(width, 3, stride, "relu")
                walk.conv(4 * width, 1, 1, "relu", residual=True)
            else:
                walk.conv(width, 3, stride, "relu")
                walk.conv(width, 3, 1, "relu", residual=True)
    walk.global_pool()
    walk.classifier()
    return walk


def _mobilenet_v3() -> _Walk:
    walk = _Walk()
    walk.conv(16, 3, 2, "hard_swish")
    for block in _MOBILENET_V3:
        walk.inverted_residual(block, "relu", "hard_sigmoid")
    walk.conv(960, 1, 1, "hard_swish")
    walk.global_pool()
    walk.conv(1280, 1, 1, "hard_swish")
    walk.classifier()
    return walk


def _efficientnet_b0() -> _Walk:
    walk = _Walk()
    walk.conv(32, 3, 2, "silu")
    for expansion, size, first_stride, filters, blocks in _EFFICIENTNET_B0:
        for stride in [first_stride] + [1] * (blocks - 1):
            block = expansion * walk.channels, size, stride, filters, walk.channels // 4, "silu"
            walk.inverted_residual(block, "silu", "sigmoid")
    walk.conv(1280, 1, 1, "silu")
    walk.global_pool()
    walk.classifier()
    return walk


def _minilm(tokens: int = 128, width: int = 384, heads: int = 12, inner: int = 1536) -> _Walk:
    walk = _Walk()
    walk.note("fully_connected", (tokens, width, width))
    walk.note("attention", (heads, tokens, width // heads), mask=True)
    walk.note("softmax", (heads, tokens, tokens))
    walk.note("fully_connected", (tokens, width, width), residual=True)
    walk.note("layer_norm", (tokens, width))
    walk.note("fully_connected", (tokens, width, inner), activation="gelu")
    walk.note("fully_connected", (tokens, inner, width), residual=True)
    return walk


NETWORKS = {
    "resnet18": _resnet(bottleneck=False).layers,
    "resnet50": _resnet(bottleneck=True).layers,
    "mobilenetv3": _mobilenet_v3().layers,
    "efficientnet": _efficientnet_b0().layers,
    "minilm": _minilm().layers,
}


def network_layers(operator: str) -> Dataset:
    """Each distinct layer of this operator once, with the networks that have it."""
    rows: list[dict[str, object]] = []
    for layers in NETWORKS.values():
        for kind, parameters in layers:
            if kind == operator and parameters not in rows:
                rows.append(parameters)

    def users(row: dict[str, object]) -> tuple[str, ...]:
        return tuple(name for name, layers in NETWORKS.items() if (operator, row) in layers)

    return Dataset(tuple({**row, "networks": users(row)} for row in rows))
