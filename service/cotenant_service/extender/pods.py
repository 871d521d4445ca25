"""What the extender keeps of a pod."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cotenant.errors import InputError
from cotenant.schemas.base import parse
from cotenant.schemas.request import Job

JOB_ANNOTATION = "cotenant/job"
HAMI_ANNOTATION = "hami.io/vgpu-devices-allocated"
DEFAULT_RESOURCE = "nvidia.com/gpu"
# The device plugin can append `.shared`; the node's labels go by the plain name.
_GPU_RESOURCE = re.compile(r"((?:nvidia|amd)\.com/gpu|nvidia\.com/mig-.+?)(?:\.shared)?")

Object = dict[str, Any]


@dataclass(frozen=True)
class Pod:
    uid: str
    name: str
    node: str | None
    resource: str
    gpus: int
    annotation: str | None
    job: Job | None
    """Absent without an annotation, or with one that has the `problem`."""
    problem: str | None
    cards: tuple[str, ...]
    """Those that HAMi gave it."""
    started_s: float | None
    reported_s: float | None = None
    """When it last changed its annotation, if it has."""


def read_pod(pod: Object) -> Pod | None:
    """Nothing for a pod that has ended or has no use for a GPU."""
    metadata, spec, status = (pod.get(part) or {} for part in ("metadata", "spec", "status"))
    annotations = metadata.get("annotations") or {}
    annotation, asked = annotations.get(JOB_ANNOTATION), _gpus_asked(spec)
    if status.get("phase") in ("Succeeded", "Failed") or (annotation is None and not asked):
        return None
    name = f"{metadata.get('namespace', 'default')}/{metadata.get('name')}"
    job = problem = None
    if annotation is not None:
        try:
            # The id goes into other pods' events, so it is the pod's name and not the user's text.
            job = parse(Job, annotation.encode()).model_copy(update={"id": name})
        except InputError as error:
            problem = str(error)
    resource, gpus = asked.most_common(1)[0] if asked else (DEFAULT_RESOURCE, 1)
    cards = (entry.partition(",")[0] for entry in re.split("[:;]", annotations.get(HAMI_ANNOTATION, "")))
    started = status.get("startTime")
    return Pod(
        uid=uid_of(pod),
        name=name,
        node=spec.get("nodeName") or None,
        resource=resource,
        gpus=gpus,
        annotation=annotation,
        job=job,
        problem=problem,
        cards=tuple(dict.fromkeys(card for card in cards if card)),
        started_s=datetime.fromisoformat(started).timestamp() if started else None,
    )


def uid_of(pod: Object) -> str:
    metadata = pod.get("metadata") or {}
    return str(metadata.get("uid") or f"{metadata.get('namespace')}/{metadata.get('name')}")


def gpu_resources(quantities: Object | None) -> Counter[str]:
    counts: Counter[str] = Counter()
    for resource, quantity in (quantities or {}).items():
        if (found := _GPU_RESOURCE.fullmatch(resource)) and str(quantity).isdecimal():
            counts[found[1]] += int(quantity)
    return +counts


def _gpus_asked(spec: Object) -> Counter[str]:
    """As the scheduler counts: containers add up, and one that only initializes takes turns with them."""
    running: Counter[str] = Counter()
    initializing: Counter[str] = Counter()
    for kind in ("containers", "initContainers"):
        for container in spec.get(kind) or ():
            resources = container.get("resources") or {}
            asked = gpu_resources(resources.get("limits")) | gpu_resources(resources.get("requests"))
            if kind == "containers" or container.get("restartPolicy") == "Always":
                running += asked
            else:
                initializing |= asked
    return running | initializing
