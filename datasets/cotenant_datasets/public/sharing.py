"""From a job's row alone to its row in a shared run."""

from cotenant.schemas.quantities import Solo
from cotenant.table.runs import Row


def in_company(alone: Row, step_time_ms: float | None, **flags: bool) -> Row:
    """What was measured alone becomes an input, and the step time under sharing the label."""
    solo = Solo(
        step_time_ms=alone.step_time_ms, memory_mib=alone.memory_mib, utilization_pct=alone.utilization_pct
    )
    return Row(
        alone.job.model_copy(update={"solo": solo}),
        step_time_ms=step_time_ms,
        timed_loader=alone.timed_loader,
        other={**alone.other, **flags},
    )
