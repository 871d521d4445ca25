"""dcgm-exporter's metrics: scrapes in Prometheus's text format, or Prometheus's JSON answer to a query.

Every value is of a card or a MIG slice. Under time-slicing it is repeated for each pod on that card.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families

from cotenant.errors import InputError
from cotenant_datasets.logs.formats import at_line
from cotenant_datasets.logs.samples import Sample, integer, number, timestamp

MEMORY, PERCENT, RATIO = "DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
MALFORMED = "It is not a metric with labels and a value."

Reading = tuple[str, Sample, float | None]


def recognizes(text: str) -> bool:
    return "DCGM_FI_" in text


def read(text: str) -> Iterator[Sample]:
    readings = list(_from_json(text) if text.lstrip().startswith("{") else _from_scrapes(text))
    # Engine activity stands in only where the percentage is missing, as it is under MIG.
    with_percent = {
        replace(card, time=None)
        for metric, card, value in readings
        if metric == PERCENT and value is not None
    }
    for metric, card, value in readings:
        if metric == MEMORY:
            yield replace(card, memory_mib=value)
        elif metric == PERCENT:
            yield replace(card, utilization_pct=value)
        elif value is not None and replace(card, time=None) not in with_percent:
            yield replace(card, utilization_pct=100 * value)


def _from_scrapes(text: str) -> Iterator[Reading]:
    for line_number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if (metric := line.partition("{")[0]) in (MEMORY, PERCENT, RATIO):
            with at_line(line_number):
                # The value and the time are read as in every other log, with its gaps, units and dates.
                series, brace, rest = line.rpartition("}")
                cells = rest.split()
                if not (brace and len(cells) in (1, 2)):
                    raise InputError(MALFORMED)
                time = timestamp(cells[1]) if cells[1:] else None
                yield metric, replace(_card_of_series(series + brace), time=time), number(cells[0])


@lru_cache(maxsize=4096)  # every scrape repeats the same series, and the parser is slow
def _card_of_series(series: str) -> Sample:
    try:
        [family] = text_string_to_metric_families(f"{series} 0")
    except (ValueError, IndexError):
        raise InputError(MALFORMED) from None
    return _card(family.samples[0].labels)


def _from_json(text: str) -> Iterator[Reading]:
    try:
        for series in json.loads(text)["data"]["result"]:
            if (metric := series["metric"].get("__name__")) in (MEMORY, PERCENT, RATIO):
                card = _card(series["metric"])
                for time, value in series["values"] if "values" in series else [series["value"]]:
                    yield metric, replace(card, time=timestamp(str(time))), number(str(value))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"It is not a whole answer of Prometheus's query API: {error!r}.") from None


def _card(labels: dict[str, str]) -> Sample:
    labels = {name.lower(): value for name, value in labels.items()}
    name, profile = labels.get("modelname"), labels.get("gpu_i_profile")
    return Sample(
        host=labels.get("hostname") or None,
        gpu_index=integer(labels.get("gpu")),
        gpu_uuid=labels.get("uuid") or None,
        bus_id=labels.get("pci_bus_id") or None,
        gpu=f"{name} MIG {profile}" if name and profile else name or None,
        # When Prometheus has renamed the workload's label, `pod` is the exporter itself.
        pod=labels.get("exported_pod") or labels.get("pod") or None,
        mig_enabled=bool(profile),
        mig_instance=integer(labels.get("gpu_i_id")),
    )
