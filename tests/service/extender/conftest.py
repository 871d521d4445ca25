import json
from types import SimpleNamespace

import pytest


def node(name, gpu="NVIDIA-A100-SXM4-40GB-SHARED", *, cards=1, replicas=8, labels=None):
    labels = {"nvidia.com/gpu.product": gpu, "nvidia.com/gpu.count": str(cards), **(labels or {})}
    room = {"cpu": "32", "memory": "128Gi", "pods": "110", "nvidia.com/gpu": str(cards * replicas)}
    return {
        "metadata": {"name": name, "labels": {key: value for key, value in labels.items() if value}},
        "status": {"capacity": room, "allocatable": room},
    }


def pod(name, job=None, *, node=None, gpus=1, annotations=None, **status):
    annotations = dict(annotations or {})
    if job is not None:
        annotations["cotenant/job"] = job if isinstance(job, str) else json.dumps(job)
    resources = {"limits": {"nvidia.com/gpu": str(gpus)}} if gpus else {}
    return {
        "metadata": {"name": name, "namespace": "default", "annotations": annotations},
        "spec": {"nodeName": node, "containers": [{"name": "main", "image": "none", "resources": resources}]},
        "status": status,
    }


def job(memory_mib, utilization_pct=99, model="resnet50", **fields):
    """Synthetic solo values, so that what fits does not depend on the bundle."""
    solo = {"memory_mib": memory_mib, "utilization_pct": utilization_pct}
    return {"model": model, "batch_size": 64, "solo": solo, **fields}


@pytest.fixture(scope="session")
def make():
    """Kubernetes objects, and a heavy and a light job."""
    return SimpleNamespace(node=node, pod=pod, job=job, heavy=job(9000), light=job(1000, 5, "neumf"))


@pytest.fixture(scope="session")
def write_kubeconfig():
    def write(path, server, token="none", authority=None):
        cluster = {"server": server} | ({"certificate-authority": str(authority)} if authority else {})
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(document))
        return path

    return write


@pytest.fixture(autouse=True)
def no_real_cluster(monkeypatch):
    for name in ("COTENANT_KUBECONFIG", "COTENANT_IN_CLUSTER", "KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
