"""Giving a CSV's columns their types, for an output format that has types. No cell may change its meaning."""

import pyarrow as pa
import pyarrow.compute as pc

from cotenant.table.columns import COLUMNS
from cotenant.table.io.opening import OpenTable

_WHOLE = r"-?(?:0|[1-9]\d{0,14})"
_EXPONENT = r"(?:[eE][+-]?\d{1,2})?"
_FORMS = {
    pa.int64(): f"^{_WHOLE}$",
    pa.float64(): rf"^{_WHOLE}(?:\.\d+)?{_EXPONENT}$",
    pa.bool_(): "^(?i:true|false)$",
}
# In a column of the user's own, `1.10` may be a version and `12e3` a hash.
_OWN_FORMS = _FORMS | {pa.float64(): rf"^{_WHOLE}(?:\.(?:\d*[1-9]|0){_EXPONENT})?$"}


def narrowest_types(source: OpenTable) -> dict[str, pa.DataType]:
    """The columns in which every cell is a plain integer, number or boolean."""
    columns = {path[0]: COLUMNS[name] for name, path in source.reader.header.paths.items()}
    forms = {
        name: dict(_FORMS if name in columns else _OWN_FORMS)
        for name in source.schema.names
        if name not in columns or columns[name].is_number or bool in columns[name].types
    }
    filled = set()
    for batch in source.batches():
        for name, possible in forms.items():
            cells = pc.unique(batch.cells.column(name).drop_null()) if possible else ()
            if len(cells):
                filled.add(name)
                for kind, form in list(possible.items()):
                    is_ambiguous = kind == pa.float64() and not source.reader.marks.get(".")
                    if is_ambiguous or not pc.all(pc.match_substring_regex(cells, form)).as_py():
                        del possible[kind]
    return {name: next(iter(forms[name])) for name in filled if forms[name]}
