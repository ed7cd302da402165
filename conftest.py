import os

# Test workers and kernels run side by side, so more threads each would only make them wait.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collectstart(collector):
    """nbval compares a picture by its text form: markup differs between Graphviz versions."""
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html",)
