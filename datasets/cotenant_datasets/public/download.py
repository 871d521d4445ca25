"""Fetching the pinned files from their authors' repositories."""

from pathlib import Path
from urllib.parse import quote

import httpx

from cotenant.errors import CotenantError, InputError, quoted
from cotenant.files import write_atomically
from cotenant_datasets.public.sources import PinnedFile

ORIGIN = "https://raw.githubusercontent.com"
# The largest pinned file has 3.4 MB, so anything near this is not one of them.
LIMIT_MIB = 64
TIMEOUT_S = 30
ATTEMPTS = 3


class UnreachableError(CotenantError):
    """The server does not answer at all, so there is no use in asking for the other files."""


def address_of(pinned: PinnedFile, origin: str = ORIGIN) -> str:
    return f"{origin.rstrip('/')}/{pinned.repository}/{pinned.commit}/{quote(pinned.upstream_path)}"


def new_client(origin: str = ORIGIN) -> httpx.Client:
    try:
        url = httpx.URL(origin)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(
            f"{quoted(origin)} is not an address. Give one that starts with https:// or http://."
        )
    return httpx.Client(timeout=TIMEOUT_S, follow_redirects=True)


def download(pinned: PinnedFile, folder: Path, client: httpx.Client, *, origin: str = ORIGIN) -> bool:
    """Make `folder` hold the published file, and say whether it had to be fetched.

    Only a file with the pinned hash ever gets its name, so an interrupted download can simply be run again.
    """
    if pinned.is_intact(folder):
        return False
    address = address_of(pinned, origin)
    content = _fetch(address, client)
    if not pinned.matches(content):
        raise CotenantError(f"{address} does not have the pinned SHA-256, so it was not kept.")
    path = folder / pinned.file
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return True


def _fetch(address: str, client: httpx.Client) -> bytes:
    for _ in range(ATTEMPTS):
        try:
            with client.stream("GET", address) as reply:
                if reply.is_success:
                    return _body(reply, address)
                problem: CotenantError = CotenantError(f"{address} answered {reply.status_code}.")
                if not reply.is_server_error:
                    break
        except (httpx.ConnectError, httpx.TimeoutException, httpx.ProxyError) as error:
            problem = UnreachableError(f"Cannot reach {address}: {error}.")
        except httpx.HTTPError as error:
            problem = CotenantError(f"The download of {address} broke off: {error}.")
    raise problem


def _body(reply: httpx.Response, address: str) -> bytes:
    content = bytearray()
    for chunk in reply.iter_bytes():
        content += chunk
        if len(content) > LIMIT_MIB * 2**20:
            raise CotenantError(f"{address} is larger than {LIMIT_MIB} MiB, so it is not the pinned file.")
    return bytes(content)
