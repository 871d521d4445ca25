"""The body that kube-scheduler sends to both verbs, and their replies."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field, RootModel, field_validator


class NodeList(BaseModel):
    items: list[dict[str, Any]] | None = None

    @field_validator("items")
    @classmethod
    def _are_named(cls, items: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        for node in items or ():
            if not (isinstance(node.get("metadata"), dict) and isinstance(node["metadata"].get("name"), str)):
                raise ValueError("Every node needs a metadata.name")
        return items


class ExtenderArguments(BaseModel):
    """Kubernetes adds fields over time, so unknown ones are ignored. Go reads keys in either case."""

    pod: dict[str, Any] = Field(validation_alias=AliasChoices("Pod", "pod"))
    nodes: NodeList | None = Field(None, validation_alias=AliasChoices("Nodes", "nodes"))
    node_names: list[str] | None = Field(None, validation_alias=AliasChoices("NodeNames", "nodenames"))

    @property
    def items(self) -> list[dict[str, Any]]:
        return (self.nodes and self.nodes.items) or []

    @property
    def names(self) -> list[str]:
        return [node["metadata"]["name"] for node in self.items] or self.node_names or []


class FilterResult(BaseModel):
    """The scheduler reads only the form of nodes that it asked in."""

    Nodes: NodeList | None
    NodeNames: list[str] | None
    FailedNodes: dict[str, str]
    FailedAndUnresolvableNodes: dict[str, str]
    Error: str = ""


class HostScore(BaseModel):
    Host: str
    Score: int


class HostScores(RootModel[list[HostScore]]):
    pass
