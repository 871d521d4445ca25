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
STEP_PARAMETERS = {
    "kernel_latency": 0.2,
    "host": 0.5,
    "optimizer_host": 0.7,
    "step_overhead": 0.7,
    "input_copy": 1.5,
    "loader": 1.5,
    "context": 0.5,
    "allocator_reserve": 0.4,
    "workspace": 0.7,
}
SOLO_PARAMETERS = KERNEL_PARAMETERS | STEP_PARAMETERS
# These have no meaning of their own: the job network reads them.
SHARING_PARAMETERS = tuple(f"sharing_{position}" for position in range(8))

PARAMETERS = (*SOLO_PARAMETERS, *SHARING_PARAMETERS)
