"""Recurrent layers in PyTorch's layout.

ONNX puts time first and the directions on an axis of their own, so the exporters wrap each layer in views.
"""

from collections import defaultdict
from collections.abc import Collection

from cotenant.graphs import operators
from cotenant.graphs.onnx.model import OperatorCall, Value

_BATCH_FIRST, _DIRECTIONS_AFTER_BATCH = (1, 0, 2), (0, 2, 1, 3)


def without_wrapping_views(calls: list[OperatorCall], returned: Collection[Value]) -> list[OperatorCall]:
    layers = [call for call in calls if call.op in operators.RECURRENT and not call.attrs["time_axis"]]
    if not layers:
        return calls
    readers: defaultdict[Value, list[OperatorCall]] = defaultdict(list)
    for call in calls:
        for value in call.inputs:
            readers[value].append(call)
    makers = {call.outputs[0]: call for call in calls}

    def only_view(value: Value, order: tuple[int, ...] | None) -> OperatorCall | None:
        """The view that alone reads this value, if it permutes the axes in this order."""
        if len(readers[value]) != 1 or value in returned or (view := readers[value][0]).op != "view":
            return None
        return view if (view.order and tuple(view.order)) == order else None

    replaced: dict[int, OperatorCall | None] = {}
    for call in layers:
        x, y = call.inputs[0], call.outputs[0]
        steps, directions, batch, hidden = y.shape
        turn = only_view(y, _DIRECTIONS_AFTER_BATCH)
        join = only_view(turn.outputs[0] if turn else y, None) if turn or directions == 1 else None
        if not join or join.outputs[0].shape != (steps, batch, directions * hidden):
            continue
        views, y, attrs = [turn, join], join.outputs[0], call.attrs
        before, after = makers.get(x), only_view(y, _BATCH_FIRST)
        is_turned = before and id(before) not in replaced and tuple(before.order or ()) == _BATCH_FIRST
        if before and is_turned and after and len(readers[x]) == 1 and x not in returned:
            views += [before, after]
            x, y, attrs = before.inputs[0], after.outputs[0], {**attrs, "time_axis": 1}
        replaced |= {id(view): None for view in views if view}
        replaced[id(call)] = call._replace(
            inputs=[x, *call.inputs[1:]], outputs=[y, *call.outputs[1:]], attrs=attrs
        )
    return [kept for call in calls if (kept := replaced.get(id(call), call))]
