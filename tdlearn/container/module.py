"""A module that says which keys it reads and which it writes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import nn

from tdlearn.container.convert import Key, as_path
from tdlearn.container.tensordict import TensorDict

IGNORED = "_"


class TensorDictModule(nn.Module):
    """Call `module` on the entries `in_keys`, and store what it returns under `out_keys`.

    The keys are lists; a bare string or tuple is one key. The out key `"_"` discards a result.
    """

    def __init__(
        self,
        module: Callable[..., Any],
        in_keys: Key | list[Key],
        out_keys: Key | list[Key],
        *,
        inplace: bool = True,
    ) -> None:
        super().__init__()
        if not callable(module):
            raise TypeError(f"module must be callable, but got a {type(module).__name__}.")
        self.module, self.inplace = module, inplace
        self.in_keys, self.out_keys = _key_list(in_keys), _key_list(out_keys)

    def forward(self, tensordict: Any, *tensors: Any, tensordict_out: Any = None) -> Any:
        """Write the results into `tensordict` and return it. Plain tensors just call `module`."""
        if not isinstance(tensordict, TensorDict):
            if isinstance(tensordict, Mapping):
                raise TypeError("Expected a TensorDict: try TensorDict(your_dict, batch_size).")
            return self.module(tensordict, *tensors)
        if tensors:
            raise TypeError("Pass one TensorDict. To write into another, use tensordict_out=.")
        results = self._results(self.module(*(tensordict[key] for key in self.in_keys)))
        if tensordict_out is None:
            tensordict_out = tensordict if self.inplace else tensordict.select()
        with tensordict_out._all_or_nothing():
            for key, result in zip(self.out_keys, results, strict=True):
                if key != IGNORED:
                    tensordict_out.set(key, result)
        return tensordict_out

    def _results(self, output: Any) -> Sequence[Any]:
        """One value for each out key."""
        if isinstance(output, Mapping | TensorDict):
            by_key = [output.get(key) for key in self.out_keys]
            if all(value is not None for value in by_key):
                return by_key
        if output is None:
            output = ()
        results = output if isinstance(output, tuple) else (output,)
        if len(results) != len(self.out_keys):
            raise RuntimeError(
                f"The module returned {len(results)} value(s) for the out_keys {self.out_keys}.\n"
                f"Give one key for each value; {IGNORED!r} discards one."
            )
        return results

    def extra_repr(self) -> str:
        return f"in_keys={self.in_keys}, out_keys={self.out_keys}"


def _key_list(keys: Key | list[Key]) -> list[Key]:
    paths = map(as_path, keys if isinstance(keys, list) else [keys])
    return [path if len(path) > 1 else path[0] for path in paths]
