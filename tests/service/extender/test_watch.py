import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from fastapi.testclient import TestClient

from cotenant import InputError
from cotenant_service.rest.app import create_app
from cotenant_service.rest.settings.extender import ExtenderSettings

pytest.importorskip("kubernetes")


class ApiServer(BaseHTTPRequestHandler):
    """Lists one object a page, and sends each watch on pods whatever the test queues."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        kind, query = url.path.rpartition("/")[2], dict(parse_qsl(url.query))
        self.close_connection = True
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        if "watch" not in query:
            items, page = self.server.objects[kind], int(query.get("continue", 0))
            more = {"continue": str(page + 1)} if page + 1 < len(items) else {}
            self.chunk({"items": items[page : page + 1], "metadata": {"resourceVersion": "1", **more}})
        else:
            self.server.watched.append((kind, query["resourceVersion"]))
            while (event := self.server.events[kind].get()) != "end":
                if event == "drop":
                    return
                self.chunk(event)
        self.wfile.write(b"0\r\n\r\n")

    def chunk(self, document):
        line = json.dumps(document).encode() + b"\n"
        self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))

    def log_message(self, *_):
        pass


@pytest.fixture
def api(make, tmp_path, write_kubeconfig, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), ApiServer)
    server.objects = {"nodes": [make.node(name) for name in "abc"], "pods": []}
    server.events, server.watched = {kind: queue.Queue() for kind in server.objects}, []
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    kubeconfig = write_kubeconfig(tmp_path / "config", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("COTENANT_KUBECONFIG", str(kubeconfig))
    yield server
    for events in server.events.values():
        events.put("drop")
    server.shutdown()
    server.server_close()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_watch_survives_an_end_a_drop_and_an_expired_version(api, make):
    def passing():
        body = {"Pod": make.pod("new", make.job(25000)), "Nodes": None, "NodeNames": ["a", "b", "c"]}
        return http.post("/extender/filter", json=body).json()["NodeNames"]

    first, second = (make.pod(name, make.job(25000), node=name) for name in "ac")
    first["metadata"]["resourceVersion"] = "7"
    with TestClient(create_app()) as http:
        api.events["pods"].put({"type": "ADDED", "object": first})
        eventually(lambda: passing() == ["b", "c"])

        api.events["pods"].put("end")
        eventually(lambda: ("pods", "7") in api.watched)

        api.objects["pods"] = [first, second]
        api.events["pods"].put("drop")
        eventually(lambda: passing() == ["b"])

        api.objects["pods"] = [second]
        api.events["pods"].put({"type": "ERROR", "object": {"code": 410, "message": "too old"}})
        eventually(lambda: passing() == ["a", "b"])
    eventually(lambda: not any(thread.name.startswith("watch-") for thread in threading.enumerate()))


def test_with_no_cluster_named_none_is_contacted_and_pods_are_let_through(api, make, monkeypatch, tmp_path):
    monkeypatch.delenv("COTENANT_KUBECONFIG")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    body = {"Pod": make.pod("new", make.job(1e6)), "Nodes": {"items": [make.node("a")]}, "NodeNames": None}
    with TestClient(create_app()) as http:
        assert http.post("/extender/filter", json=body).json()["Nodes"] == body["Nodes"]
        assert http.post("/extender/prioritize", json=body).json() == [{"Host": "a", "Score": 0}]
        assert 'cotenant_extender_fallbacks_total{reason="no_watch"}' in http.get("/metrics").text
        assert http.post("/extender/filter", json={"NodeNames": []}).status_code == 422
    assert api.watched == []


@pytest.mark.parametrize("content", [None, "", "token: [s3cret", "just text"])
def test_a_bad_kubeconfig_is_one_line_that_quotes_none_of_it(tmp_path, content):
    if content is not None:
        (tmp_path / "config").write_text(content)
    with pytest.raises(InputError, match="Cannot reach a cluster through") as caught:
        ExtenderSettings.load(kubeconfig=tmp_path / "config")
    assert "s3cret" not in str(caught.value)
