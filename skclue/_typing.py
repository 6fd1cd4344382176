"""Type aliases shared by the whole package."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A NumPy array, or a frame of any library that narwhals reads.
TableLike: TypeAlias = Any
#: Column names, positions or a mask; or a keyword such as ``"auto"``.
ColumnSpec: TypeAlias = str | Iterable[Hashable] | None
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
#: Fitted state: arrays and built-in types only, so that it pickles and hashes.
State: TypeAlias = dict[str, Any]
ImageShape: TypeAlias = Sequence[int] | None
