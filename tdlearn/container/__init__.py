"""TensorDict: tensors that share their leading dimensions and move together.

**The rule.** Number the batch positions, `p = torch.arange(n).reshape(batch_size)`. An index or a
shape operation does to every entry what it does to `p`, and leaves the other dimensions alone.

Read in this order: `base` (the batch check, and `_follow`, which applies the rule), `shapes`,
`indexing`, `joining`, then `keys`, `maths` and `tensordict`, which puts them together.
"""

from tdlearn.container.module import TensorDictModule
from tdlearn.container.tensordict import TensorDict

__all__ = ["TensorDict", "TensorDictModule"]
