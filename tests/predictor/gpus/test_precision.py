import pytest

from cotenant import InputError
from cotenant.gpus.catalog import Catalog
from cotenant.gpus.precision import check_precision

resolve = Catalog().resolve


@pytest.mark.parametrize("precision", ["fp32", "tf32", "amp_fp16", "amp_bf16", "fp16", "bf16"])
def test_a_recent_card_runs_everything(precision):
    assert check_precision(resolve("l4"), precision) is None


@pytest.mark.parametrize(
    ("gpu", "precision", "cause"),
    [("t4", "tf32", "plain fp32"), ("t4", "amp_bf16", "emulates"), ("p40", "amp_fp16", "fp32 rate")],
)
def test_a_fallback_is_a_warning(gpu, precision, cause):
    assert cause in check_precision(resolve(gpu), precision)


def test_a_failure_is_an_error():
    with pytest.raises(InputError, match="'amp_fp16'") as caught:
        check_precision(resolve("k80"), "amp_bf16")
    assert caught.value.detail[0]["loc"] == ["precision"]
