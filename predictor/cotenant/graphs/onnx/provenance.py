"""What PyTorch's two exporters record about the module that they exported."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from cotenant.graphs.onnx.model import Provenance

_LONGEST = 4096


def metadata(message: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in message.metadata_props}


def provenance_of(name: str, recorded: Mapping[str, str]) -> Provenance:
    """The newer exporter has metadata. The older one names nodes as in `/layer1/layer1.0/conv1/Conv`."""
    if "pkg.torch.onnx.name_scopes" in recorded:
        scope = tuple(quoted_names(recorded["pkg.torch.onnx.name_scopes"][:_LONGEST])[1:-1])
    else:
        scope = _dotted(name[:_LONGEST].rpartition("/")[0])
    text = recorded.get("pkg.torch.onnx.fx_node", "")[:_LONGEST]
    if not (call := re.search(r"target=torch\.ops\.\w+\.(\w+)", text)):
        return Provenance(scope)
    # The exporter spells this module out in the same operators as one written by hand.
    if "torch.nn.modules.normalization.RMSNorm/" in recorded.get("namespace", ""):
        return Provenance(scope, "rms_norm", frozenset(re.findall(r"%p_(\w+)", text)))
    drops = call[1] == "scaled_dot_product_attention" and re.search(r"(, |dropout_p: )0\.0*[1-9]", text)
    return Provenance(scope, call[1], frozenset(re.findall(r"%p_(\w+)", text)), bool(drops))


@lru_cache(maxsize=256)
def _dotted(path: str) -> tuple[str, ...]:
    """Each module's full name, as the newer exporter gives them."""
    names: list[str] = []
    previous = ""
    for part in filter(None, path.split("/")[:32]):
        # A child of a Sequential repeats its parent's name: `layer1/layer1.0`.
        own = part.removeprefix(f"{previous}.") if previous else part
        names.append(f"{names[-1]}.{own}" if names else own)
        previous = part
    return tuple(names)


def quoted_names(text: str) -> list[str]:
    return text.split("'")[1::2]


def roles_in(recorded: Mapping[str, str]) -> dict[str, Literal["parameter", "buffer"]]:
    signature = recorded.get("pkg.torch.export.ExportedProgram.graph_signature", "")
    found = re.findall(r": (PARAMETER|BUFFER|CONSTANT_TENSOR) target='([^'\n]{1,1024})'", signature)
    return {name: "parameter" if kind == "PARAMETER" else "buffer" for kind, name in found}


def is_anonymous(name: str) -> bool:
    """Whether an exporter made the name up, for a tensor that it computed."""
    return re.fullmatch(r"onnx::\w+|/.*|\(\d+\).*|(_v_|val_)?\d+", name) is not None


def placeholder(parameter: str) -> str:
    """A parameter's name as `Provenance.parameters` has it."""
    return re.sub("[^a-z0-9]", "_", parameter.lower())
