"""Logs: one JSON object a line, on standard error."""

import atexit
import json
import logging
import os
import threading
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

from cotenant_service.rest import metrics

_BACKLOG = 20_000
_FLUSH_EVERY_S = 0.05
# Writes of up to this size are atomic on a pipe, so the workers' lines do not mix.
_ATOMIC_BYTES = 4096

Entry = tuple[float, int, str, dict[str, Any]]
"""The time, the level, the message and further fields."""


class JsonLogHandler(logging.Handler):
    """A thread of its own writes, so that a reader that is slow, or gone, never holds up a request.

    It writes many lines at a time: `QueueHandler` and `QueueListener` add 47% to a cached prediction.
    """

    def __init__(self, descriptor: int = 2) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._entries: deque[Entry] = deque()
        self._stopping = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="log", daemon=True)
        self._writer.start()
        atexit.register(self.close)

    def add(self, level: int, message: str, fields: dict[str, Any]) -> None:
        """For each request's own line, where a `LogRecord` adds 14% to a cached prediction."""
        if len(self._entries) < _BACKLOG:
            self._entries.append((time.time(), level, message, fields))
        else:
            metrics.DROPPED_LOG_LINES.inc()

    def emit(self, record: logging.LogRecord) -> None:
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["exception"] = logging.Formatter().formatException(record.exc_info)
        self.add(record.levelno, record.getMessage().strip(), fields)

    def close(self) -> None:
        self._stopping.set()
        self._writer.join(timeout=1)
        super().close()

    def _keep_writing(self) -> None:
        while not self._stopping.wait(_FLUSH_EVERY_S):
            self._write_all()
        self._write_all()

    def _write_all(self) -> None:
        pending = b""
        for _ in range(len(self._entries)):
            line = _line(*self._entries.popleft())
            if len(pending) + len(line) > _ATOMIC_BYTES:
                self._write(pending)
                pending = b""
            pending += line
        self._write(pending)

    def _write(self, content: bytes) -> None:
        with suppress(OSError):
            while content:
                content = content[os.write(self._descriptor, content) :]


def _line(time_s: float, level: int, message: str, fields: dict[str, Any]) -> bytes:
    when, name = datetime.fromtimestamp(time_s, UTC), logging.getLevelName(level).lower()
    entry = {"time": when, "level": name, "message": message, **fields}
    try:
        return to_json(entry, serialize_unknown=True) + b"\n"
    except ValueError:  # half a surrogate pair
        return json.dumps(entry, default=str).encode() + b"\n"


def start_logging(level: str) -> JsonLogHandler:
    """Send this process's logs, uvicorn's among them, to standard error."""
    root = logging.getLogger()
    log = next((each for each in root.handlers if isinstance(each, JsonLogHandler)), None) or JsonLogHandler()
    root.addHandler(log)
    root.setLevel(level.upper())
    logging.captureWarnings(True)
    return log
