from dataclasses import fields

from cotenant.table.columns import COLUMNS, SCORE_COLUMNS, RowFacts, RunFacts
from cotenant.table.runs import Row, Run


def test_each_measured_column_has_a_field_to_be_read_into():
    assert RowFacts.model_fields.keys() - {field.name for field in fields(Row)} == {"samples_per_s"}
    assert RunFacts.model_fields.keys() <= {field.name for field in fields(Run)}


def test_the_released_columns_keep_their_order():
    measured = [
        *("step_time_ms", "samples_per_s", "memory_mib", "utilization_pct", "memory_kind", "timed_loader"),
        *("run_id", "status", "device_memory_mib", "device_utilization_pct"),
    ]
    assert [name for name in COLUMNS if name in measured] == measured
    predicted = [
        *("step_time_ms", "solo_step_time_ms", "slowdown", "samples_per_s", "memory_mib", "utilization_pct"),
        *("device_memory_mib", "device_utilization_pct", "sync_time_ms", "scaling_efficiency"),
    ]
    scores = [f"predicted_{name}{end}" for name in predicted for end in ("", "_low", "_high")]
    scores += ["predicted_bottleneck", "predicted_fits", "prediction_warnings", "prediction_error"]
    assert [name for name in SCORE_COLUMNS if name in scores] == scores
