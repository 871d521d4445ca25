"""Public runs as a table that stands on its own, with the graphs that the zoo lacks in a folder beside it."""

from dataclasses import replace
from pathlib import Path

from cotenant.recording.graph_files import graphs_folder
from cotenant.table.io.saving import format_of
from cotenant.table.runs import Run
from cotenant.table.writing import write_runs
from cotenant_datasets.public.graphs import file_stem, fill_cache, is_in_zoo, save_graph


def write_table(runs: list[Run], table: Path) -> dict[str, str]:
    """Gives the models that could not be captured, with the reason. Their runs are not in the table."""
    format_of(table)
    models = list(dict.fromkeys(row.job.model for run in runs for row in run.rows))
    failures = fill_cache(models)
    cells = {model: _save_graph(model, table) for model in models if model not in failures}
    write_runs(
        (
            replace(
                run,
                rows=tuple(
                    replace(row, job=row.job.model_copy(update={"model": cells[row.job.model]}))
                    for row in run.rows
                ),
            )
            for run in runs
            if all(row.job.model in cells for row in run.rows)
        ),
        table,
    )
    return failures


def _save_graph(model: str, table: Path) -> str:
    if is_in_zoo(model):
        return model
    folder = graphs_folder(table)
    folder.mkdir(exist_ok=True)
    name = f"{file_stem(model)}.json.gz"
    save_graph(model, folder / name)
    return f"{folder.name}/{name}"
