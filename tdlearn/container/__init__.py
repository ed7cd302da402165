"""TensorDict: tensors that share their leading dimensions and move together.

**The rule.** Number the batch positions, `p = torch.arange(n).reshape(batch_size)`. An index or a
shape operation does to every entry what it does to `p`, and leaves the other dimensions alone.

Four files hold that idea; read them in this order:

- `base`: the batch check, and `_follow`, which applies the rule
- `shapes`: `reshape`, `permute`, `split` and the rest, a few lines each
- `indexing`: `td[...]`, to read and to assign
- `joining`: `stack` and `cat`

The others add the dictionary methods (`keys`), arithmetic (`maths`) and saving (`files`).
`tensordict` puts the parts together.
"""

from tdlearn.container import interop
from tdlearn.container.module import TensorDictModule
from tdlearn.container.tensordict import TensorDict

__all__ = ["TensorDict", "TensorDictModule"]

interop.register()
