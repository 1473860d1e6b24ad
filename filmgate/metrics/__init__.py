"""GAP, mAP, Hit@1 and PERR as YouTube-8M defines them, and the resampling that gives any metric an interval."""

from filmgate.metrics.ranking import Ranking, video_metrics
from filmgate.metrics.top import top_classes

__all__ = ["Ranking", "top_classes", "video_metrics"]
