import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster

from cotenant_service import dask_scoring

PARTS, ROWS = 8, 2400


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Synthetic runs of three, each scattered over the files, and a few bad rows."""
    random = np.random.default_rng(0)
    rows = pa.table(
        {
            "run_id": random.permutation(ROWS) // 3,
            "model": random.choice(["resnet18", "lstm-wikitext2"], ROWS),
            "batch_size": random.choice([0, 8, 64], ROWS, p=[0.01, 0.5, 0.49]),
        }
    )
    folder = tmp_path_factory.mktemp("history")
    for number in range(PARTS):
        part = folder / "gpu=t4" / f"day={number}"
        part.mkdir(parents=True)
        pq.write_table(rows.slice(number * ROWS // PARTS, ROWS // PARTS), part / "data.parquet")
    return folder


@pytest.fixture(scope="module")
def cluster():
    """A scheduler in this process, and two worker processes that nothing restarts."""
    with LocalCluster(
        n_workers=0, host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0"
    ) as cluster:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--no-nanny",
        ]
        command += [
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            yield cluster
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_the_output_equals_the_local_one_though_a_worker_dies(cli, cluster, table, tmp_path):
    mark = tmp_path / "killed"

    def die_once_while_writing():
        from cotenant.scoring import passes

        write = passes.write_parquet

        def write_and_die(path, *arguments):
            write(path, *arguments)
            if "00003" in path.name and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        passes.write_parquet = write_and_die

    with cluster.get_client() as client:
        client.run(die_once_while_writing)
    local = cli("score", table, "--out", tmp_path / "local.parquet")
    expected = pq.read_table(tmp_path / "local.parquet")
    assert (local.status, len(expected)) == (1, ROWS)
    for out in ("folder", "file.parquet"):
        result = cli("score", table, "--out", tmp_path / out, "--dask-scheduler", cluster.scheduler_address)
        assert result.status == 1
        assert pq.read_table(tmp_path / out).equals(expected)
        assert local.err.splitlines()[-2] in result.err
    assert mark.exists() and len(cluster.scheduler.workers) == 1
    assert len(list((tmp_path / "folder").iterdir())) == PARTS


def test_a_cluster_without_workers_does_not_hang(cli, table, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_scoring, "NO_WORKER_TIMEOUT_S", 0)
    with LocalCluster(
        n_workers=0, host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0"
    ) as idle:
        result = cli("score", table, "--out", tmp_path / "out", "--dask-scheduler", idle.scheduler_address)
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert "no worker" in result.err


def test_an_unreachable_scheduler_is_one_clear_line(cli, table, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_scoring, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("score", table, "--out", tmp_path / "out", "--dask-scheduler", address)
    assert result.status == 2
    assert "Cannot reach a Dask scheduler" in result.err
