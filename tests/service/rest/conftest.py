import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from cotenant.bundle.folder import read_bundle
from cotenant.bundle.format import CALIBRATION, assemble
from cotenant_service.rest.app import create_app
from cotenant_service.rest.settings.server import ServerSettings


@pytest.fixture
def pair():
    jobs = [
        {"id": "a", "model": "resnet18", "batch_size": 64, "precision": "amp_fp16"},
        {"id": "b", "model": "lstm-wikitext2", "batch_size": 16, "solo": {"step_time_ms": 95}},
    ]
    return {"gpu": "NVIDIA A100-SXM4-40GB", "jobs": jobs}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """The application with its default settings, in this process."""
    with TestClient(create_app(ServerSettings(graph_store=tmp_path_factory.mktemp("graphs")))) as client:
        yield client


@pytest.fixture
def http_with(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            TestClient(create_app(ServerSettings(**{"graph_store": tmp_path / "graphs"} | settings)))
        )


@pytest.fixture
def serve(tmp_path):
    """Start `cotenant serve` as a process, on a free port of the loopback interface."""
    with ExitStack() as stack:

        def start(*flags, **variables):
            log = tmp_path / "log"
            command = [Path(sys.executable).with_name("cotenant"), "serve", "--port", "0", *map(str, flags)]
            environment = os.environ | {"COTENANT_GRAPH_STORE": str(tmp_path / "graphs")} | variables
            process = subprocess.Popen(command, stderr=stack.enter_context(log.open("wb")), env=environment)
            stack.callback(process.wait, 60)
            stack.callback(process.terminate)
            while not (url := re.search(r'"url":"(.+?:(\d+))"', log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            # A connection for each request, so that they spread over the workers.
            options = {"timeout": 120, "headers": {"Connection": "close"}, "trust_env": False}
            client = stack.enter_context(httpx.Client(base_url=url[1], **options))
            return SimpleNamespace(process=process, url=url[1], port=int(url[2]), log=log, http=client)

        yield start


@pytest.fixture(scope="session")
def bundle_with():
    """The shipped bundle with a slower host, and with any of its files replaced."""
    shipped = read_bundle()

    def make(slower=0.0, files=None):
        population = shipped.calibration.population
        parameters = population.parameters | {"host": population.parameters["host"] + slower}
        population = population.model_copy(update={"parameters": parameters})
        kept = {role: content for role, content in shipped.files.items() if role != CALIBRATION}
        return assemble(
            kept | (files or {}), shipped.calibration.model_copy(update={"population": population})
        )

    return make


@pytest.fixture
def metric():
    def total(client, name, **labels):
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    return total


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.03)

    return wait
