"""The few numbers that tell one cluster's host and software from another's.

Each is the logarithm of a factor on the physics, so zero changes nothing. A bundle has one set for each site
that it has seen, and one for the population, which callers without a site get.
"""

from cotenant.costs.kinds import LIBRARIES

# Name: how far sites are expected to differ, which is the scale of the prior when a site is fitted.
KERNEL_PARAMETERS = {
    "all_kernels": 0.15,
    **dict.fromkeys(LIBRARIES, 0.15),
    "half_matrix_kernels": 0.15,
    "channels_last_convolution": 0.15,
    "channels_last_grouped_convolution": 0.25,
    "channels_last_norm": 0.15,
}
# The operator network says how strongly each of these acts on each operator.
LEARNED_PARAMETERS = {f"software_{position}": 0.3 for position in range(4)}
STEP_PARAMETERS = {
    "kernel_latency": 0.2,
    "host": 0.5,
    "optimizer_host": 0.7,
    "step_overhead": 0.7,
    "idle": 1.0,
    "loader": 1.0,
    "context": 0.5,
    "allocator_reserve": 0.4,
    "workspace": 0.7,
}
SOLO_PARAMETERS = KERNEL_PARAMETERS | LEARNED_PARAMETERS | STEP_PARAMETERS
# The job network reads these. `familiarity` scales its correction, and is 0 on a card and mode whose sharing
# nobody measured: what it learned on other cards did worse there than the formula alone.
SHARING_PARAMETERS = ("familiarity", *(f"sharing_{position}" for position in range(1, 8)))

PARAMETERS = (*SOLO_PARAMETERS, *SHARING_PARAMETERS)
