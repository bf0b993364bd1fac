"""Static dims that an importer has erased: it treats them as dynamic, though we know them.

Relay does so after an op with a computed shape, and Relax after a Range. A target file says where,
under `erases`, and `Targets.note` keeps the table.
"""

from __future__ import annotations

from onnx_rewrite.graph.analysis import Fact

erased: Fact[tuple[str, ...]] = Fact("erased", ())  # by these importers
