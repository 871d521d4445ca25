"""Reading and writing a bundle's folder.

Files are named by their content and `card.json` is replaced last, so the folder holds one whole bundle at
every moment: the old one until that rename, the new one after it.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cotenant.bundle.format import FORMAT, FORMAT_VERSION, Calibration, DataSource, ModelCard, StoredFile
from cotenant.errors import BundleError
from cotenant.files import write_atomically
from cotenant.model.parameters import PARAMETERS

SHIPPED = Path(__file__).parent.parent / "data" / "bundle"
CARD = "card.json"
CALIBRATION = "calibration.json"
OPERATOR_NETWORK, JOB_NETWORK = "operator.onnx", "job.onnx"
OPERATOR_WEIGHTS, JOB_WEIGHTS = "operator.safetensors", "job.safetensors"
LOCAL_PREFIX = "local/"
"""Files under `local/NAME` are the user's graphs, gzipped."""

_REQUIRED = (CALIBRATION, OPERATOR_NETWORK, JOB_NETWORK, OPERATOR_WEIGHTS, JOB_WEIGHTS)
_STORED_NAME = re.compile(r"(calibration|operator|job|graph)-[0-9a-f]{12}\.(json|onnx|safetensors|json\.gz)")


@dataclass(frozen=True)
class Bundle:
    """A bundle, whole and in memory: what later happens to its folder does not touch it."""

    card: ModelCard
    calibration: Calibration
    files: Mapping[str, bytes]

    @property
    def local_graphs(self) -> dict[str, bytes]:
        return {name: content for name, content in self.files.items() if name.startswith(LOCAL_PREFIX)}


def assemble(
    files: Mapping[str, bytes],
    calibration: Calibration,
    *,
    sources: Sequence[DataSource] = (),
    errors: Mapping[str, dict[str, Any]] | None = None,
    parent_version: str | None = None,
) -> Bundle:
    """A bundle of these networks, weights and local graphs."""
    files = {**files, CALIBRATION: calibration.model_dump_json(indent=1).encode()}
    stored = {}
    for role, content in sorted(files.items()):
        digest = hashlib.sha256(content).hexdigest()
        stem, suffix = ("graph", "json.gz") if role.startswith(LOCAL_PREFIX) else role.split(".")
        stored[role] = StoredFile(name=f"{stem}-{digest[:12]}.{suffix}", sha256=digest)
    listing = json.dumps({role: file.sha256 for role, file in stored.items()})
    card = ModelCard(
        version=hashlib.sha256(listing.encode()).hexdigest()[:12],
        parent_version=parent_version,
        files=stored,
        sources=tuple(sources),
        errors=dict(errors or {}),
    )
    return Bundle(card, calibration, files)


def write_bundle(bundle: Bundle, folder: Path) -> None:
    """Replaces any bundle in the folder, and leaves other files alone."""
    folder.mkdir(parents=True, exist_ok=True)
    for role, stored in bundle.card.files.items():
        write_atomically(folder / stored.name, bundle.files[role])
    write_atomically(folder / CARD, bundle.card.model_dump_json(indent=1).encode() + b"\n")
    current = {stored.name for stored in bundle.card.files.values()}
    for path in folder.iterdir():
        if _STORED_NAME.fullmatch(path.name) and path.name not in current:
            path.unlink(missing_ok=True)


def read_bundle(folder: Path = SHIPPED) -> Bundle:
    card = _read_card(folder)
    try:
        return _read_files(folder, card)
    except BundleError:
        # A writer may have replaced the bundle, and removed the old files, since the card was read.
        if (newer := _read_card(folder)) == card:
            raise
        return _read_files(folder, newer)


def _read_card(folder: Path) -> ModelCard:
    try:
        document = json.loads((folder / CARD).read_bytes())
    except OSError as error:
        raise BundleError(f"{folder} is not a bundle: cannot read {CARD} ({error.strerror}).") from None
    except (ValueError, RecursionError):
        raise BundleError(f"The bundle in {folder} is corrupt: {CARD} is not valid JSON.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BundleError(f"{folder} is not a bundle: {CARD} is some other file.")
    if (version := document.get("format_version")) != FORMAT_VERSION:
        raise BundleError(
            f"The bundle in {folder} has format version {version}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade Cotenant."
        )
    try:
        return ModelCard.model_validate(document)
    except ValidationError as error:
        raise _corrupt(folder, CARD, error) from None


def _read_files(folder: Path, card: ModelCard) -> Bundle:
    if missing := [role for role in _REQUIRED if role not in card.files]:
        raise BundleError(f"The bundle in {folder} is corrupt: {CARD} does not list {missing[0]}.")
    files = {}
    for role, stored in card.files.items():
        try:
            files[role] = (folder / stored.name).read_bytes()
        except OSError as error:
            raise BundleError(f"The bundle in {folder} lacks {stored.name} ({error.strerror}).") from None
        if hashlib.sha256(files[role]).hexdigest() != stored.sha256:
            raise BundleError(f"The bundle in {folder} is corrupt: {stored.name} does not match its hash.")
    try:
        calibration = Calibration.model_validate_json(files[CALIBRATION])
    except ValidationError as error:
        raise _corrupt(folder, CALIBRATION, error) from None
    if any(
        set(PARAMETERS) - set(s.parameters) for s in (calibration.population, *calibration.sites.values())
    ):
        raise BundleError(f"The bundle in {folder} is corrupt: a site lacks some of its parameters.")
    return Bundle(card, calibration, files)


def _corrupt(folder: Path, name: str, error: ValidationError) -> BundleError:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    return BundleError(f"The bundle in {folder} is corrupt: in {name}, {field}: {problem['msg']}.")
