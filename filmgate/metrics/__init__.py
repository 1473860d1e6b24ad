"""GAP, mAP, Hit@1 and PERR, as YouTube-8M defines them, whatever the order of the videos."""

from filmgate.metrics.best_segments import BestSegments
from filmgate.metrics.ranking import Ranking, video_metrics
from filmgate.metrics.segments import RatedScores
from filmgate.metrics.top import top_classes

__all__ = ["BestSegments", "Ranking", "RatedScores", "top_classes", "video_metrics"]
