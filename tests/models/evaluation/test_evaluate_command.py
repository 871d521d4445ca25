import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from cotenant.schemas.request import Job
from cotenant.table.writing import write_runs

MARKUP = "<script>alert(1)</script>[bold]\x1b[2J"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def table(lab, tmp_path):
    jobs = lab.jobs()[:3]
    too_large = replace(lab.run(jobs[0]), status="oom")
    too_large = lab.edited([too_large], job=Job(model="vgg11", batch_size=50_000))
    write_runs(lab.alone(jobs) + lab.pairs(jobs, hindrance=2) + too_large, tmp_path / "runs.csv")
    return tmp_path / "runs.csv"


def test_the_figures_are_the_errors_of_the_predictions(cli, table):
    figures = json.loads(cli("evaluate", table, "--json").out)
    errors = figures["errors"]
    assert errors["alone"]["step_time"]["mean"] == pytest.approx(33.33, abs=0.01)
    assert errors["alone"]["step_time"]["bias"] == pytest.approx(-33.33, abs=0.01)
    assert errors["shared_without_solo"]["step_time"]["mean"] == pytest.approx(66.67, abs=0.01)
    assert errors["shared_without_solo"]["slowdown"]["mean"] == pytest.approx(50, abs=0.01)
    assert (
        errors["shared_with_solo"]["memory"] | {"mean": 0, "coverage_pct": None}
        == (errors["shared_with_solo"]["memory"])
    )
    assert (figures["runs"], figures["out_of_memory"]) == (7, {"runs": 1, "foreseen": 1})
    assert any("unknown_site" in notice for notice in figures["notices"])


def test_it_needs_no_torch(table):
    code = "import sys; sys.modules['torch'] = None; from cotenant_service.cli.app import main; main()"

    def run(*arguments):
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    assert "33.3%" in run("evaluate", table).stdout
    assert "pip install '.[train]'" in run("train", table, "--out", table.with_name("out")).stderr


def test_every_row_that_is_left_out_is_accounted_for(cli, tmp_path):
    (table := tmp_path / "runs.csv").write_text(
        "run_id,gpu,model,batch_size,step_time_ms,status\n"
        "1,t4,resnet18,8,30,\n2,t4,resnet18,8,30,\n2,t4,nonesuch,8,30,\n"
        "3,cpu,resnet18,8,30,\n4,t4,resnet18,8,,\n5,t4,resnet18,8,,failed\n"
    )
    result = cli("evaluate", table)
    assert "Runs compared: 1." in result.out
    assert all(f"row {number}" in result.err for number in range(3, 8))


def test_a_table_without_measurements_is_refused(cli, tmp_path):
    (table := tmp_path / "runs.csv").write_text("gpu,model,batch_size\nt4,resnet18,8\n")
    result = cli("evaluate", table, "--json")
    assert (result.status, result.out) == (2, "")
    assert "No run has a measurement" in result.err


def test_the_report_stands_alone_and_shows_names_as_text(cli, lab, tmp_path):
    write_runs([*lab.alone(site=MARKUP)[:2], *lab.alone()[:2]], tmp_path / "runs.jsonl")
    result = cli("evaluate", tmp_path / "runs.jsonl", "--report", tmp_path / "new" / "report.html")
    assert "\x1b" not in result.out + result.err
    page = Page(tmp_path / "new" / "report.html")
    assert not page.tags & {"script", "link", "iframe"}
    assert page.addresses
    assert all(address.startswith("data:image/svg") for address in page.addresses)
    for words in (MARKUP, "Interval coverage", "Error by model", "Error by GPU", "The worst rows", "row 1"):
        assert words in page.text
