"""Which input elements each result element came from, read off the operations that really ran."""

from tdlearn.analysis.provenance.record import Provenance, Traced, record

__all__ = ["Provenance", "Traced", "record"]
