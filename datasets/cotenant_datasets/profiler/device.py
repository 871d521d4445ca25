"""The device that a plan runs on, and making sure that nothing else does."""

import os
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from cotenant.errors import CotenantError, InputError, quoted
from cotenant.recording import nvml
from cotenant.recording.monitor import IDLE_MEMORY_MIB, POLL_INTERVAL_S
from cotenant.schemas.request import Background, Sharing
from cotenant_datasets.profiler.processes import RunFailedError, Workers

IDLE_UTILIZATION_PCT = 5
# After a run, the driver takes a moment to free its memory and for its utilization to fall.
SETTLE_S, PATIENCE_S = 1.5, 15
MPS_PIPES, MPS_DEFAULT_PIPES = "CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"


@dataclass(frozen=True)
class Idle:
    """The card before a run."""

    background: Background | None = None
    process_count: int = 0


@dataclass(frozen=True)
class ProfiledDevice:
    device: str
    gpu: str
    sharing: Sharing = "time_slice"
    read_card: nvml.ReadCard | None = None
    allow_busy: bool = False

    def environment(self) -> dict[str, str]:
        """The workers', such that they share the card in the way that their rows will say."""
        environment = dict(os.environ)
        environment.pop("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", None)
        if self.sharing == "time_slice":
            # A process that finds no MPS daemon there gets a context of its own.
            environment[MPS_PIPES] = str(Path(tempfile.gettempdir()) / f"cotenant-no-mps-{os.getpid()}")
        return environment

    def wait_until_idle(self) -> Idle:
        if self.read_card is None:
            return Idle()
        # Under MPS its server stays on the card between runs.
        resident = int(self.sharing == "mps")
        give_up_s = time.monotonic() + PATIENCE_S
        while True:
            time.sleep(SETTLE_S)
            readings = []
            for _ in range(5):
                readings.append(self.read_card())
                time.sleep(POLL_INTERVAL_S)
            count = max(resident, len(readings[-1].processes))
            load_pct = fmean(reading.utilization_pct or 0 for reading in readings)
            if self.allow_busy or (count == resident and load_pct <= IDLE_UTILIZATION_PCT):
                break
            if time.monotonic() > give_up_s:
                raise InputError(
                    f"{self.device} is in use: {len(readings[-1].processes)} processes, {load_pct:.0f}% load."
                    " Free it, choose another --device, or record that as background with --allow-busy."
                )
        memory_mib = readings[-1].memory_mib or 0
        if memory_mib < IDLE_MEMORY_MIB and not load_pct:
            return Idle(None, count)
        return Idle(Background(memory_mib=memory_mib, utilization_pct=load_pct), count)


def open_device(device: str, sharing: Sharing, *, allow_busy: bool, notices: list[str]) -> ProfiledDevice:
    if device == "cpu":
        if sharing == "mps":
            raise InputError("MPS needs a GPU. On the CPU, leave --sharing out.")
        return ProfiledDevice(device, gpu="cpu")
    if not (number := re.fullmatch(r"cuda|(?:cuda:)?(\d{1,2})", device)):
        raise InputError(f"Unknown device {quoted(device)}. Give cuda:N, or cpu for a trial without a GPU.")
    device = f"cuda:{int(number[1] or 0)}"
    pipes = Path(os.environ.get(MPS_PIPES, MPS_DEFAULT_PIPES))
    if sharing == "mps" and not (pipes / "control").exists():
        raise InputError(f"No MPS daemon listens in {pipes}. Start it: nvidia-cuda-mps-control -d")
    # Another process asks, so that the profiler itself never appears on the card.
    try:
        with Workers(
            [{"device": device}], environment=ProfiledDevice(device, "", sharing).environment(), timeout_s=300
        ) as probe:
            found = probe.receive()[1]
    except RunFailedError as error:
        raise InputError(str(error)) from None
    if found["event"] != "device":
        raise InputError(f"{device} is too full to open. Free it, or choose another --device.")
    try:
        read_card = nvml.open_card(found["uuid"])
    except CotenantError as error:
        read_card = None
        notices.append(
            f"{error} Rows get PyTorch's reserved memory and no utilization. See that the device is idle."
        )
    return ProfiledDevice(device, found["gpu"], sharing, read_card, allow_busy)
