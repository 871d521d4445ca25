import dataclasses

import pytest

from cotenant.model.groups import Groups
from cotenant.schemas.quantities import QUANTITIES, Solo
from cotenant.schemas.reply import JOB_ESTIMATES
from cotenant.table.columns import COLUMNS
from cotenant.table.runs import Row, Run


def test_solo_takes_each_quantity():
    assert list(Solo.model_fields) == [quantity.field for quantity in QUANTITIES]


@pytest.mark.parametrize("quantity", QUANTITIES, ids=lambda quantity: quantity.name)
def test_a_quantity_can_be_measured_and_is_predicted(quantity):
    assert {quantity.field, f"solo_{quantity.field}"} <= COLUMNS.keys()
    assert quantity.field in {field.name for field in dataclasses.fields(Row)}
    assert quantity.field in set(JOB_ESTIMATES) & set(Groups._fields)
    if quantity.device_field:
        assert quantity.device_field in {field.name for field in dataclasses.fields(Run)}
        assert quantity.device_field in COLUMNS.keys() & Groups._fields
