"""Plain stacks of linear layers or 3x3 convolutions, whose name holds the whole network.

    chain/3x64x64/32-48/batch_norm-relu/10/softmax

is the input, each layer's width, what follows each layer, the classes, and what follows the classifier.
"""

from typing import Any, NamedTuple, Self

from cotenant.graphs.graph import BATCH, Graph, Node, Role, Shape, Tensor

PREFIX = "chain"
KERNEL = (3, 3)


class Chain(NamedTuple):
    input_shape: tuple[int, ...]
    widths: tuple[int, ...]
    block: tuple[str, ...]
    classes: int
    head: tuple[str, ...] = ()

    @classmethod
    def from_name(cls, name: str) -> Self:
        _, shape, widths, block, classes, head = name.split("/")
        return cls(
            tuple(map(int, shape.split("x"))),
            tuple(map(int, widths.split("-"))),
            tuple(filter(None, block.split("-"))),
            int(classes),
            tuple(filter(None, head.split("-"))),
        )

    @property
    def name(self) -> str:
        shape, widths = "x".join(map(str, self.input_shape)), "-".join(map(str, self.widths))
        return "/".join([PREFIX, shape, widths, "-".join(self.block), str(self.classes), "-".join(self.head)])

    @property
    def is_convolutional(self) -> bool:
        return len(self.input_shape) > 1

    @property
    def listed_parameter_count(self) -> int:
        """As GPUMemNet counts them, which is without PReLU's one slope."""
        taps = KERNEL[0] * KERNEL[1] if self.is_convolutional else 1
        per_channel = 3 if "batch_norm" in self.block else 1
        layers = zip((self.input_shape[0], *self.widths), self.widths, strict=False)
        body = sum(width * (before * taps + per_channel) for before, width in layers)
        return body + self.classes * (self.widths[-1] + 1)

    def graph(self) -> Graph:
        width, *sides = self.input_shape
        stack = _Stack((BATCH, width, *sides))
        for before, width in zip((self.input_shape[0], *self.widths), self.widths, strict=False):
            if sides:
                geometry: dict[str, Any] = {"stride": [1, 1], "padding": [1, 1], "dilation": [1, 1]}
                stack.add("conv", (BATCH, width, *sides), (width, before, *KERNEL), (width,), **geometry)
            else:
                stack.add("linear", (BATCH, width), (width, before), (width,))
            stack.add_elementwise(self.block)
        if sides:
            stack.add("adaptive_avg_pool", (BATCH, width, 1, 1))
            stack.add("view", (BATCH, width))
        stack.add("linear", (BATCH, self.classes), (self.classes, width), (self.classes,))
        stack.add_elementwise(self.head)
        return Graph(tuple(stack.tensors), tuple(stack.nodes), (stack.last,))


class _Stack:
    """A graph in which each operator reads the one before."""

    def __init__(self, input_shape: Shape) -> None:
        self.tensors = [Tensor(input_shape, role="input")]
        self.nodes: list[Node] = []
        self.last = 0

    def add(self, op: str, shape: Shape, *weights: Shape, buffers: int = 0, **attrs: Any) -> None:
        inputs = [self.last, *(self._tensor(weight, "parameter") for weight in weights)]
        inputs += [self._tensor(weights[0], "buffer") for _ in range(buffers)]
        self.last = self._tensor(shape, "activation")
        self.nodes.append(Node(op, tuple(inputs), (self.last,), attrs))

    def add_elementwise(self, ops: tuple[str, ...]) -> None:
        shape = self.tensors[self.last].shape
        for op in ops:
            if op == "batch_norm":
                self.add(op, shape, shape[1:2], shape[1:2], buffers=2)
            elif op == "prelu":
                self.add(op, shape, (1,))
            else:
                self.add(op, shape)

    def _tensor(self, shape: Shape, role: Role) -> int:
        self.tensors.append(Tensor(shape, role=role))
        return len(self.tensors) - 1
