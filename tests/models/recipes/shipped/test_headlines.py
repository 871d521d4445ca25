from pathlib import Path

from cotenant_models.evaluation.reports.markdown import block
from cotenant_models.recipes.shipped.accuracy import headlines

CHECKOUT = Path(__file__).parents[4]


def test_the_readme_repeats_the_accuracy_pages_figures():
    for name, expected in headlines.blocks(CHECKOUT).items():
        assert block(CHECKOUT / "README.md", name) == expected
