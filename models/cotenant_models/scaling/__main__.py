"""`python -m cotenant_models.scaling MEASUREMENTS`: fit the shipped constants again, and evaluate them."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cotenant.errors import CotenantError
from cotenant.files import write_atomically
from cotenant.model.parallel.constants import SHIPPED
from cotenant.predictor import Predictor, engine_of
from cotenant_models.scaling.evaluation import Study
from cotenant_models.scaling.report import markdown


def main(
    measurements: Annotated[Path, typer.Argument(help="A folder that `cotenant sources download` filled.")],
    out: Annotated[Path, typer.Option(help="Where the constants go.")] = SHIPPED,
    seed: Annotated[int, typer.Option(min=0, help="For the draws of observed configurations.")] = 0,
    evaluate: Annotated[bool, typer.Option(help="Print the held-out errors too.")] = False,
) -> None:
    try:
        study = Study(engine_of(Predictor()), measurements, seed=seed)
    except CotenantError as error:
        raise SystemExit(str(error)) from None
    # Four digits are more than the data determines, and keep the file the same from machine to machine.
    rounded = json.loads(
        study.constants().model_dump_json(), parse_float=lambda text: float(f"{float(text):.4g}")
    )
    write_atomically(out, json.dumps(rounded, indent=1).encode() + b"\n")
    if evaluate:
        print(markdown(study.figures()))


if __name__ == "__main__":
    typer.run(main)
