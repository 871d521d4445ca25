"""The nodes and GPU pods that the watch has reported, and the pods that it has yet to report."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from cotenant_service.extender.nodes import Node, read_node
from cotenant_service.extender.pods import Object, Pod, read_pod, uid_of

# The scheduler binds a pod while it already works on the next, and tells an extender nothing of its choice.
# So the next waits this long for the watch to show it, after which the best-scored node is assumed.
BINDING_WAIT_S = 0.25
ASSUMED_FOR_S = 30.0
# A healthy watch is renewed more often than this.
STALE_AFTER_S = 60.0


class Assumption(NamedTuple):
    pod: Pod
    """With the node that it is likely to get, if that is known."""
    made_s: float
    certain: bool


class Cluster:
    """Threads may share it."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._pods: dict[str, Pod] = {}
        self._assumed: dict[str, Assumption] = {}
        self._heard_s = {"nodes": -math.inf, "pods": -math.inf}
        self._changed = threading.Condition()

    @property
    def is_current(self) -> bool:
        return time.monotonic() - min(self._heard_s.values()) < STALE_AFTER_S

    def heard(self, kind: str) -> None:
        self._heard_s[kind] = time.monotonic()

    def replace_nodes(self, nodes: Iterable[Object]) -> None:
        self.nodes = {node.name: node for node in map(read_node, nodes)}

    def change_node(self, changed: Object, deleted: bool) -> None:
        node = read_node(changed)
        if deleted:
            self.nodes.pop(node.name, None)
        else:
            self.nodes[node.name] = node

    def replace_pods(self, pods: Iterable[Object]) -> None:
        bound = {pod.uid: self._dated(pod) for pod in map(read_pod, pods) if pod and pod.node}
        with self._changed:
            self._pods = bound
            self._assumed = {uid: assumed for uid, assumed in self._assumed.items() if uid not in bound}
            self._changed.notify_all()

    def change_pod(self, changed: Object, deleted: bool) -> None:
        uid, pod = uid_of(changed), None if deleted else read_pod(changed)
        if pod and not pod.node:
            return
        with self._changed:
            if pod:
                self._pods[uid] = self._dated(pod)
            else:
                self._pods.pop(uid, None)
            self._assumed.pop(uid, None)
            self._changed.notify_all()

    def assume(self, pod: Pod, node: str | None, *, certain: bool) -> None:
        """Count the pod on this node until the watch says where it went."""
        now_s = time.monotonic()
        with self._changed:
            self._expire(now_s)
            if pod.uid not in self._pods:
                self._assumed[pod.uid] = Assumption(replace(pod, node=node), now_s, certain)

    def forget(self, pod: Pod) -> None:
        with self._changed:
            self._assumed.pop(pod.uid, None)

    def residents(self, newcomer: Pod) -> dict[str | None, list[Pod]]:
        """By node, oldest first: the other pods that use the same resource."""
        with self._changed:
            self._expire(time.monotonic())
            while (wait_s := self._last_guess_s(newcomer) + BINDING_WAIT_S - time.monotonic()) > 0:
                self._changed.wait(wait_s)
            pods = sorted(self._pods.values(), key=lambda pod: pod.started_s or math.inf)
            pods += [assumed.pod for assumed in self._assumed.values()]
        by_node = defaultdict(list)
        for pod in pods:
            if pod.uid != newcomer.uid and pod.resource == newcomer.resource:
                by_node[pod.node].append(pod)
        return by_node

    def _last_guess_s(self, newcomer: Pod) -> float:
        guesses = (a.made_s for uid, a in self._assumed.items() if not a.certain and uid != newcomer.uid)
        return max(guesses, default=-math.inf)

    def _expire(self, now_s: float) -> None:
        self._assumed = {uid: a for uid, a in self._assumed.items() if now_s - a.made_s < ASSUMED_FOR_S}

    def _dated(self, pod: Pod) -> Pod:
        """A pod that rewrites its annotation reports its progress as of now."""
        known = self._pods.get(pod.uid)
        if known is None or pod.started_s is None:
            return pod
        return replace(
            pod, reported_s=known.reported_s if known.annotation == pod.annotation else time.time()
        )
