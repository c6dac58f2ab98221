"""Where a suspect goes wrong: each node is replayed on the suspect's own inputs, so nothing downstream is blamed."""

from modeldbg.analysis.locate.live import compare_live
from modeldbg.analysis.locate.recorded import compare_recorded

__all__ = ["compare_live", "compare_recorded"]
