"""The types of the model's numbers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Features = NDArray[np.float32]
Indexes = NDArray[np.int64]

Values: TypeAlias = Any
"""A float, a NumPy array or a torch tensor. A formula on these serves prediction and training alike."""
