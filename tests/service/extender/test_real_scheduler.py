"""The manifests of deploy/scheduler against a real etcd, kube-apiserver and kube-scheduler on loopback."""

import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

yaml = pytest.importorskip("yaml")
pytest.importorskip("kubernetes")

ROOT = Path(__file__).parents[3]
DEPLOY = ROOT / "deploy" / "scheduler"
SEARCHED = os.pathsep.join([str(ROOT / ".tools" / "control-plane" / "bin"), os.environ.get("PATH", "")])
PROGRAMS = {
    n: shutil.which(n, path=SEARCHED) for n in ("etcd", "kube-apiserver", "kube-scheduler", "openssl")
}
MISSING = [name for name, path in PROGRAMS.items() if not path]
PODS = "/api/v1/namespaces/default/pods"
RUNNING = {}

pytestmark = pytest.mark.skipif(
    bool(MISSING), reason=f"needs {', '.join(MISSING)}: run .ci/install-control-plane"
)


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def eventually(get, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, OSError):
            if found := get():
                return found
        for process, log in RUNNING.items():
            assert process.poll() is None, log.read_text()[-2000:]
        time.sleep(0.1)
    pytest.fail("It did not happen in time. The programs' logs are in the test's folder.")


@contextmanager
def running(folder, *command):
    """With an empty environment, so that no program can find a cluster other than the test's."""
    with (folder / f"{Path(command[0]).name}.log").open("a") as log:
        environment = {"HOME": str(folder), "OMP_NUM_THREADS": "1"}
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log
        )
        RUNNING[process] = Path(log.name)
        try:
            yield
        finally:
            del RUNNING[process]
            process.kill()
            process.wait()


def apply(api, manifest):
    version, namespace = manifest["apiVersion"], manifest["metadata"].get("namespace")
    plural = manifest["kind"].lower().replace("policy", "policie") + "s"
    path = f"/api/{version}" if version == "v1" else f"/apis/{version}"
    path += f"/namespaces/{namespace}/{plural}" if namespace else f"/{plural}"
    reply = api.post(path, json=manifest, params={"fieldValidation": "Strict"})
    assert reply.status_code == 201, reply.text


@pytest.fixture(scope="module")
def plane(tmp_path_factory, write_kubeconfig):
    folder, admin = tmp_path_factory.mktemp("control-plane"), secrets.token_hex()
    store, peer, port, extender_port = free_ports(4)
    store, peer, server = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}", f"https://127.0.0.1:{port}"
    authority = folder / "certs" / "apiserver.crt"
    (folder / "tokens.csv").write_text(f"{admin},admin,admin,system:masters\n")
    subprocess.run(
        [PROGRAMS["openssl"], "genrsa", "-out", folder / "sa.key"], check=True, capture_output=True
    )
    etcd = [
        *(PROGRAMS["etcd"], f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
        f"--initial-cluster=default={peer}",
    ]
    api_server = [
        *(PROGRAMS["kube-apiserver"], f"--etcd-servers={store}", f"--secure-port={port}", "--cert-dir=certs"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC", f"--service-account-issuer={server}"),
        *("--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key"),
        "--service-cluster-ip-range=10.0.0.0/24",
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    ]

    def client(token):
        trusted = eventually(lambda: ssl.create_default_context(cafile=authority))
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=server, headers=headers, verify=trusted, trust_env=False, timeout=30)

    with ExitStack() as stack:
        stack.enter_context(running(folder, *etcd))
        first_server = stack.enter_context(ExitStack())
        first_server.enter_context(running(folder, *api_server))
        api = stack.enter_context(client(admin))
        eventually(lambda: api.get("/readyz").is_success and api.get("/api/v1/namespaces/default").is_success)
        for name in yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["resources"]:
            for manifest in yaml.safe_load_all((DEPLOY / name).read_text()):
                apply(api, manifest)
        tokens = {}
        for account in ("extender", "scheduler"):
            path = f"/api/v1/namespaces/kube-system/serviceaccounts/cotenant-{account}/token"
            tokens[account] = api.post(path, json={"spec": {}}).json()["status"]["token"]
            write_kubeconfig(folder / account, server, tokens[account], authority)

        serve = ("-c", "from cotenant_service.cli.app import main; main()", "serve", "--port", extender_port)
        stack.enter_context(running(folder, sys.executable, *serve, "--kubeconfig", folder / "extender"))
        extender = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{extender_port}", trust_env=False)
        )
        eventually(lambda: extender.get("/readyz").is_success)

        def restart_api_server():
            first_server.close()
            stack.enter_context(running(folder, *api_server))
            eventually(lambda: api.get("/readyz").is_success)

        as_extender = stack.enter_context(client(tokens["extender"]))
        yield SimpleNamespace(
            folder=folder, api=api, extender=extender, as_extender=as_extender, restart=restart_api_server
        )


@pytest.fixture
def cluster(plane, make):
    """Two empty A100 nodes."""

    def create(pod):
        pod["spec"]["schedulerName"] = "cotenant"
        plane.api.post(PODS, json=pod).raise_for_status()

    def outcome(name):
        pod = plane.api.get(f"{PODS}/{name}").json()
        refused = [c["message"] for c in pod["status"].get("conditions", ()) if c["status"] == "False"]
        return pod["spec"].get("nodeName") or (refused and refused[0])

    def room():
        """Where the extender would put a job that needs a whole card. The second call withdraws it."""
        body = {"Pod": make.pod("probe", make.job(39_500)), "NodeNames": ["a", "b"]}
        passing = plane.extender.post("/extender/filter", json=body).json()["NodeNames"]
        plane.extender.post("/extender/filter", json=body | {"NodeNames": []})
        return passing

    for name in "ab":
        plane.api.post("/api/v1/nodes", json=make.node(name))
    plane.api.delete(PODS, params={"gracePeriodSeconds": 0}).raise_for_status()
    eventually(lambda: room() == ["a", "b"])
    return SimpleNamespace(create=create, outcome=lambda name: eventually(lambda: outcome(name)), room=room)


@pytest.fixture(scope="class", params=[True, False], ids=["nodeCacheCapable", "whole nodes"])
def scheduler(request, plane):
    config = yaml.safe_load((DEPLOY / "scheduler-config.yaml").read_text())
    config["clientConnection"] = {"kubeconfig": str(plane.folder / "scheduler")}
    (extender,) = config["extenders"]
    extender["urlPrefix"] = str(plane.extender.base_url.join(httpx.URL(extender["urlPrefix"]).path))
    extender |= {"nodeCacheCapable": request.param, "httpTimeout": "60s"}
    (plane.folder / "scheduler.json").write_text(json.dumps(config))
    flags = ("--config=scheduler.json", "--secure-port=0", "--bind-address=127.0.0.1")
    with running(plane.folder, PROGRAMS["kube-scheduler"], *flags):
        yield


@pytest.mark.usefixtures("scheduler")
class TestScheduling:
    @pytest.mark.parametrize(("light", "heavy"), ["ab", "ba"])
    def test_a_heavy_job_is_bound_beside_the_light_neighbour(self, cluster, make, light, heavy):
        cluster.create(make.pod("light", make.light, node=light))
        cluster.create(make.pod("heavy", make.heavy, node=heavy))
        eventually(lambda: cluster.room() == [])
        cluster.create(make.pod("new", make.heavy))
        assert cluster.outcome("new") == light

    def test_a_job_that_fits_nowhere_stays_pending_with_a_reason(self, cluster, make):
        cluster.create(make.pod("huge", {"model": "resnet50", "batch_size": 4096}))
        cluster.create(make.pod("plain"))
        assert "2 cotenant: The job does not fit in memory: it needs up to" in cluster.outcome("huge")
        assert cluster.outcome("plain") in ("a", "b")

    def test_a_burst_does_not_overfill_a_card(self, cluster, make):
        for number in range(5):
            cluster.create(make.pod(f"burst-{number}", make.job(17_000)))
        outcomes = [cluster.outcome(f"burst-{number}") for number in range(5)]
        assert sorted(outcomes[:4]) == ["a", "a", "b", "b"]
        assert "does not fit in memory" in outcomes[4]


def test_the_extender_can_only_read_pods_and_nodes(plane, make):
    assert plane.as_extender.get("/api/v1/pods").status_code == 200
    assert plane.as_extender.get("/api/v1/secrets").status_code == 403
    assert plane.as_extender.post(PODS, json=make.pod("mine")).status_code == 403


def test_the_watch_survives_a_restart_of_the_api_server(plane, cluster, make):
    plane.restart()
    cluster.create(make.pod("after", make.heavy, node="a"))
    assert eventually(lambda: cluster.room() == ["b"])
