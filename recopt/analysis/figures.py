"""Where an audit that was pickled by 0.1.0 looks for `Outcomes`."""

from recopt.analysis.auditing.figures import Outcomes

__all__ = ["Outcomes"]
