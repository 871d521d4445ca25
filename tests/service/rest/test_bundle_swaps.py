import json

import pytest

from cotenant import Predictor
from cotenant.bundle.folder import write_bundle
from cotenant.bundle.format import JOB_NETWORK, OPERATOR_NETWORK
from cotenant.graphs.zoo import ZOO


@pytest.fixture
def folder(tmp_path, bundle_with):
    write_bundle(bundle_with(), tmp_path / "live")
    return tmp_path / "live"


def refresh(http):
    http.portal.call(http.app.service.bundle.refresh)


def test_a_link_moves_to_a_new_bundle_and_back(http_with, folder, tmp_path, bundle_with, pair, metric):
    write_bundle(bundle_with(slower=2), tmp_path / "new")
    link = tmp_path / "current"
    link.symlink_to(folder)
    http = http_with(bundle=link, bundle_poll_s=1000)
    replies = []
    for target in (folder, tmp_path / "new", folder):
        link.unlink()
        link.symlink_to(target)
        refresh(http)
        replies.append(http.post("/predict", json=pair).json())
        assert replies[-1] == Predictor(target).predict(pair).model_dump()
    assert replies[0]["jobs"] != replies[1]["jobs"]
    assert metric(http, "cotenant_bundle_info", version=replies[2]["bundle_version"]) == 1
    assert replies[1]["bundle_version"] not in http.get("/metrics").text


def test_a_local_name_follows_the_bundle(http_with, folder, bundle_with):
    http = http_with(bundle=folder, bundle_poll_s=1000)

    def memory(model):
        return http.post("/predict", json={"gpu": "t4", "jobs": [{"model": model, "batch_size": 8}]}).json()[
            "memory_mib"
        ]

    for name in ("resnet18", "alexnet"):
        write_bundle(bundle_with(files={"local/ours": (ZOO / f"{name}.json.gz").read_bytes()}), folder)
        refresh(http)
        assert memory("local/ours") == memory(name)
        assert http.get("/models").json()[-1]["name"] == "local/ours"


@pytest.mark.parametrize("fault", ["truncated", "newer format", "no card", "not a network", "wrong network"])
def test_a_bad_bundle_is_refused_until_it_is_mended(
    http_with, folder, bundle_with, pair, metric, caplog, fault
):
    http = http_with(bundle=folder, bundle_poll_s=1000)
    old, new = http.post("/predict", json=pair).json(), bundle_with(slower=1)
    refused = metric(http, "cotenant_bundle_changes_total", outcome="refused")
    networks = {"not a network": b"junk", "wrong network": new.files[OPERATOR_NETWORK]}
    write_bundle(bundle_with(files={JOB_NETWORK: networks[fault]}) if fault in networks else new, folder)
    card = folder / "card.json"
    if fault == "truncated":
        (folder / new.card.files[JOB_NETWORK].name).write_bytes(new.files[JOB_NETWORK][:100])
    elif fault == "newer format":
        card.write_text(json.dumps(json.loads(card.read_text()) | {"format_version": 99}))
    elif fault == "no card":
        card.unlink()
    refresh(http)
    refresh(http)
    assert http.post("/predict", json=pair).json() == old
    assert metric(http, "cotenant_bundle_changes_total", outcome="refused") == refused + 1
    assert "refused" in caplog.text
    write_bundle(new, folder)
    refresh(http)
    assert http.get("/bundle").json()["version"] == new.card.version
