"""Following the API server through the official client: list, then watch, and list again after a fault."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from cotenant.errors import InputError
from cotenant.extras import needs_extra
from cotenant_service.extender.cluster import Cluster
from cotenant_service.extender.pods import Object

PAGE = 500
# The server ends each watch after this long, so a longer silence means that the connection died unnoticed.
WATCH_S = 30
CONNECT_AND_READ_TIMEOUT_S = (5, WATCH_S + 10)
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.2, 5.0

logger = logging.getLogger(__name__)


def connect(kubeconfig: Path | None, context: str | None) -> Any:
    """The core API of that file's cluster, or with no file of the cluster that this pod runs in."""
    with needs_extra("kubernetes", "The scheduler extender"):
        from kubernetes import client, config

    configuration = client.Configuration()
    try:
        if kubeconfig is None:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(str(kubeconfig), context, configuration, persist_config=False)
    except Exception as error:  # besides its own, the client lets out those of YAML and of the file system
        source = kubeconfig or "the pod's service account"
        # A YAML error quotes the line, which may hold a token.
        cause = error if isinstance(error, config.ConfigException | OSError) else "it is not a kubeconfig"
        raise InputError(f"Cannot reach a cluster through {source}: {cause}") from None
    configuration.retries = False
    return client.CoreV1Api(client.ApiClient(configuration))


class Watch(threading.Thread):
    """One kind of object. It reads plain JSON: the client's models cost many times as much to build."""

    def __init__(
        self,
        kind: str,
        call: Callable[..., Any],
        replace: Callable[[Iterable[Object]], None],
        change: Callable[[Object, bool], None],
        heard: Callable[[str], None],
    ) -> None:
        super().__init__(name=f"watch-{kind}", daemon=True)
        self._kind, self._replace, self._change, self._heard = kind, replace, change, heard
        self._call = partial(call, _preload_content=False, _request_timeout=CONNECT_AND_READ_TIMEOUT_S)
        self._version: str | None = None
        self._response: Any = None
        self._stopping = threading.Event()

    def run(self) -> None:
        pause_s = FIRST_PAUSE_S
        while not self._stopping.is_set():
            began_s = time.monotonic()
            try:
                if self._version is None:
                    self._replace(self._list())
                    self._heard(self._kind)
                self._follow()
            except Exception as error:  # whatever it was, the watch must outlive it
                self._version = None
                if not self._stopping.is_set():
                    logger.warning("The watch on %s broke and will start again: %s", self._kind, error)
            if time.monotonic() - began_s > LONGEST_PAUSE_S:
                pause_s = FIRST_PAUSE_S
            else:
                self._stopping.wait(pause_s)
                pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    def stop(self) -> None:
        self._stopping.set()
        with suppress(Exception):  # there may be no response, or one that has just closed
            self._response.shutdown()

    def _list(self) -> Iterator[Object]:
        resume: dict[str, str] = {}
        while True:
            page = json.loads(self._get(limit=PAGE, **resume).data)
            yield from page.get("items") or ()
            if not page["metadata"].get("continue"):
                self._version = page["metadata"]["resourceVersion"]
                return
            resume = {"_continue": page["metadata"]["continue"]}

    def _follow(self) -> None:
        options = {"allow_watch_bookmarks": True, "timeout_seconds": WATCH_S}
        self._response = response = self._get(watch=True, resource_version=self._version, **options)
        try:
            self._heard(self._kind)
            for line in () if self._stopping.is_set() else response:
                if not line.strip():
                    continue
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ConnectionError(event["object"].get("message"))
                if event["type"] != "BOOKMARK":
                    self._change(event["object"], event["type"] == "DELETED")
                self._version = event["object"]["metadata"]["resourceVersion"]
                self._heard(self._kind)
        finally:
            response.close()
            response.release_conn()

    def _get(self, **options: object) -> Any:
        response = self._call(**options)
        if response.status != 200:
            raise ConnectionError(f"HTTP {response.status}: {response.data[:300].decode(errors='replace')}")
        return response


def start_watches(api: Any, cluster: Cluster) -> list[Watch]:
    unfinished = "status.phase!=Succeeded,status.phase!=Failed"
    list_pods = partial(api.list_pod_for_all_namespaces, field_selector=unfinished)
    watches = [
        Watch("nodes", api.list_node, cluster.replace_nodes, cluster.change_node, cluster.heard),
        Watch("pods", list_pods, cluster.replace_pods, cluster.change_pod, cluster.heard),
    ]
    for watch in watches:
        watch.start()
    return watches
