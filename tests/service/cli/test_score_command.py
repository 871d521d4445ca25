import csv
import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cotenant.scoring.scorer import Scorer

TABLE = """run_id,gpu,model,batch_size,zip,note
a,t4,resnet18,8,007,=1+1
b,l4,resnet18,16,010,"two
lines"
a,t4,resnet18,32,,
"""


@pytest.fixture
def score(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def score(content, out="out.csv", *flags):
        (tmp_path / "in.csv").write_text(content)
        return cli("score", "in.csv", "--out", out, *flags)

    return score


def rows_of(path):
    with path.open(newline="") as file:
        if path.suffix == ".csv":
            return list(csv.DictReader(file))
        return (
            [json.loads(line) for line in file]
            if path.suffix == ".jsonl"
            else pq.read_table(path).to_pylist()
        )


def test_every_format_has_the_same_scores_and_keeps_the_cells(score, cli, tmp_path):
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        result = score(TABLE, name)
        assert (result.status, result.out) == (0, "")
        assert "Scored 3 of 3 rows" in result.err
        assert result.err.count("'zip'") == 1
    text, lines, columns = (rows_of(tmp_path / f"out.{suffix}") for suffix in ("csv", "jsonl", "parquet"))
    assert lines == columns
    assert [(row["batch_size"], row["zip"], row["note"]) for row in lines] == [
        (8, "007", "=1+1"),
        (16, "010", "two\nlines"),
        (32, None, None),
    ]
    assert [row["note"] for row in text] == ["'=1+1", "two\nlines", ""]
    assert [float(row["predicted_slowdown"]) for row in text] == [row["predicted_slowdown"] for row in lines]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_scoring_again_replaces_the_scores(score, cli, tmp_path, name):
    score(TABLE, name)
    first = rows_of(tmp_path / name)
    assert cli("score", name, "--out", name).status == 0
    assert rows_of(tmp_path / name) == first


def test_bad_rows_are_kept_and_the_status_tells(score, tmp_path):
    result = score(TABLE.replace(",32,", ",\x1b[2Jx,") + "c,t4,resnet18,8,,,extra\n")
    assert result.status == 1
    assert "3 rows failed" in result.err and "row 5: batch_size" in result.err and "\x1b" not in result.err
    partner, sound, own, ragged = rows_of(tmp_path / "out.csv")
    assert "Row 5: batch_size" in partner["prediction_error"]
    assert (sound["prediction_error"], own["predicted_step_time_ms"], own["batch_size"]) == (
        "",
        "",
        "\x1b[2Jx",
    )
    assert "extra" in ragged["prediction_error"]


def test_json_lines_keep_nested_and_mixed_values(score, tmp_path):
    job = {"gpu": "t4", "model": "resnet18", "batch_size": 8}
    rows = [job | {"tag": {"a": [1]}, "n": 2**70}, job | {"tag": "x", "n": 1, "batch_size": "8"}]
    assert score("".join(json.dumps(row) + "\n" for row in rows) + "{oops\n", "out.jsonl").status == 1
    *scored, broken = rows_of(tmp_path / "out.jsonl")
    assert all(row.items() <= result.items() for row, result in zip(rows, scored, strict=True))
    assert "{oops" in broken["prediction_error"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_parquet_columns_of_any_type_pass_through(cli, tmp_path, name):
    own = {"at": [datetime.datetime(2025, 1, 2)], "tags": [["a", "b"]], "raw": [b"\xff"], "x": [float("nan")]}
    table = pa.table(
        {"gpu": pa.array(["t4"]).dictionary_encode(), "model": ["resnet18"], "batch_size": [8.0]} | own
    )
    pq.write_table(table, tmp_path / "in.parquet")
    assert cli("score", tmp_path / "in.parquet", "--out", tmp_path / name).status == 0
    (row,) = rows_of(tmp_path / name)
    assert str(row["at"]).startswith("2025-01-02") and row["tags"] in (["a", "b"], '["a", "b"]')


def test_a_folder_is_replaced_only_if_it_holds_scores(score, tmp_path):
    assert score(TABLE, "scores").status == score(TABLE, "scores").status == 0
    assert len(pq.read_table(tmp_path / "scores")) == 3
    (tmp_path / "scores" / "thesis.txt").touch()
    assert "other than earlier scores" in score(TABLE, "scores").err


def test_an_interrupted_scoring_leaves_the_earlier_output(score, tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_text("earlier")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Scorer, "predict", interrupt)
    assert score(TABLE).status == score(TABLE, "folder").status == 130
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["out.xlsx"], "which format"),
        (["missing/out.csv"], "does not exist"),
        (["out.csv", "--gpu", "a100"], "ambiguous"),
        (["out.csv", "--sharing", "mpz"], "'mps'"),
        (["out.csv", "--heat-map", "map.png"], "--all-pairs"),
        (["in.csv", "--all-pairs"], "would replace"),
    ],
)
def test_bad_options_write_nothing(score, tmp_path, arguments, cause):
    result = score(TABLE, *arguments)
    assert result.status == 2
    assert cause in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_all_pairs_with_a_heat_map(score, tmp_path):
    jobs = "id,model,batch_size\n$\\frac$,resnet18,8\n<b>,resnet18,256\n"
    assert score(jobs, "pairs.csv", "--all-pairs", "--gpu", "t4", "--heat-map", "map.svg").status == 0
    rows = rows_of(tmp_path / "pairs.csv")
    assert [(row["id"], row["partner"], row["gpu"]) for row in rows[2:4]] == [
        ("$\\frac$", "<b>", "t4"),
        ("<b>", "$\\frac$", "t4"),
    ]
    picture = (tmp_path / "map.svg").read_text()
    assert "&lt;b&gt;" in picture and f"{float(rows[2]['predicted_slowdown']):.2f}" in picture


def test_an_encoding_can_be_named(cli, tmp_path):
    table, out = tmp_path / "in.csv", tmp_path / "out.parquet"
    table.write_bytes("gpu,model,batch_size,team\nt4,resnet18,8,Москва\n".encode("cp1251"))
    assert cli("score", table, "--out", out, "--encoding", "cp1251").status == 0
    assert rows_of(out)[0]["team"] == "Москва"
