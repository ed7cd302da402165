"""`%load_ext tdlearn`: explanations under tracebacks, `%%watch`, and containers as pictures."""

import ast
from collections.abc import Callable
from types import TracebackType
from typing import Any
from weakref import WeakKeyDictionary

from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.display import display

from tdlearn.mistakes import explain, watch

_CONTAINERS = ("tdlearn.container", "tdlearn.named")
_REFUSALS = (LookupError, RuntimeError, TypeError, ValueError)

# For each shell, the printer for containers that was there before loading.
_loaded: WeakKeyDictionary[InteractiveShell, Callable[..., Any] | None] = WeakKeyDictionary()


def load_ipython_extension(shell: Any) -> None:
    from tdlearn.container import TensorDict

    if shell in _loaded:
        return
    bundles = shell.display_formatter.mimebundle_formatter
    _loaded[shell] = bundles.for_type(TensorDict, _draw_container)
    # This event comes after the traceback, so the error itself is reported as it always is.
    shell.events.register("post_run_cell", _explain_failure)
    if not shell.custom_exceptions:  # there is room for one handler, and another's comes first
        shell.set_custom_exc(_REFUSALS, _show_without_own_frames)
    shell.register_magic_function(_watch_magic(shell), "cell", "watch")


def unload_ipython_extension(shell: Any) -> None:
    from tdlearn.container import TensorDict

    if shell not in _loaded:
        return
    bundles = shell.display_formatter.mimebundle_formatter
    bundles.pop(TensorDict, None)
    if previous := _loaded.pop(shell):
        bundles.for_type(TensorDict, previous)
    shell.events.unregister("post_run_cell", _explain_failure)
    if shell.custom_exceptions is _REFUSALS:
        shell.set_custom_exc((), None)
    shell.magics_manager.magics["cell"].pop("watch", None)


def _draw_container(container: Any) -> dict[str, str]:
    from tdlearn.pictures import show

    return show(container)._repr_mimebundle_()


def _show_without_own_frames(
    shell: Any, kind: type, error: Exception, traceback: TracebackType, tb_offset: int | None = None
) -> None:
    """Like torch's refusals, a container's end at the learner's line and not in its own source."""
    steps = [traceback]
    while steps[-1].tb_next:
        steps.append(steps[-1].tb_next)
    while steps[-1].tb_frame.f_globals.get("__name__", "").startswith(_CONTAINERS):
        steps.pop()
    shorter = None
    for step in reversed(steps):  # a copy, since `explain` reads the whole traceback
        shorter = TracebackType(shorter, step.tb_frame, step.tb_lasti, step.tb_lineno)
    shell.showtraceback((kind, error, shorter), tb_offset=tb_offset, running_compiled_code=True)


def _explain_failure(result: ExecutionResult | None) -> None:
    error = result.error_in_exec if result else None
    if error is not None and (explanation := explain(error)):
        display(explanation)


def _watch_magic(shell: Any) -> Callable[[str, str], None]:
    def watch_cell(line: str, cell: str) -> None:
        """Run the cell, and explain any mistakes in it that raise nothing."""
        __tracebackhide__ = "__ipython_bottom__"  # tracebacks start at the learner's code
        if line.partition("#")[0].strip():
            raise UsageError("%%watch takes no options. Start the code on the next line.")
        source = "\n" + shell.transform_cell(cell)  # line 1 is the magic itself
        name = shell.compile.cache(source, shell.displayhook.prompt_count, raw_code=cell)
        module = shell.compile.ast_parse(source, filename=name)
        last = module.body.pop() if module.body and isinstance(module.body[-1], ast.Expr) else None
        watcher = watch()
        try:
            with watcher:
                exec(shell.compile(module, name, "exec"), shell.user_global_ns, shell.user_ns)
                code = shell.compile(ast.Expression(last.value), name, "eval") if last else "None"
                value = eval(code, shell.user_global_ns, shell.user_ns)
            if value is not None and not shell.displayhook.semicolon_at_end_of_expression(source):
                shell.displayhook(value)
        finally:
            for note in watcher.notes:
                display(note)

    return watch_cell
