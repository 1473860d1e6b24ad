"""The label head's tags, by thresholds that are fitted on the validate split."""

import numpy as np
from scipy.special import expit

from filmgate.base.errors import InputError
from filmgate.config import LABELS
from filmgate.metrics.ranking import Ranking
from filmgate.metrics.thresholds import Pairs, fit_calibration, fit_thresholds, logits
from filmgate.registry import StoredModel
from filmgate.registry.thresholds import OutputThresholds
from filmgate.tasks.labels import LabelTask
from filmgate.tasks.prediction import Outputs, Predictor


def pairs_of(ranking: Ranking) -> Pairs:
    """A ranking's predicted (video, class) pairs, as the fitting of thresholds takes them."""
    predicted = ranking.classes >= 0
    hits = ranking.hits[predicted].astype(float)
    return Pairs(
        classes=ranking.classes[predicted],
        scores=ranking.scores[predicted],
        hits=hits,
        counts=np.ones_like(hits),
        positives=ranking.class_positives(),
    )


def label_thresholds(ranking: Ranking, served: Ranking, precision: float | None) -> dict[str, OutputThresholds]:
    """The label head's thresholds and calibration, fitted on a `ranking` of known pairs. Empty if none is right.

    `served` ranks all the pairs of the same videos. The usual rates of tags come from it, since a server tags them all.
    """
    pairs = pairs_of(ranking)
    thresholds = fit_thresholds(pairs, precision)
    if thresholds is None:
        return {}
    slope, offsets = fit_calibration(pairs)
    tags, _ = pairs_of(served).above(thresholds)
    fitted = OutputThresholds(
        thresholds=thresholds.round(7).tolist(),
        tag_rates=(tags / len(served)).round(6).tolist(),
        slope=slope,
        offsets=offsets.round(4).tolist(),
    )
    return {LABELS: fitted}


class LabelPredictor(Predictor[LabelTask]):
    """A score for each class, and a tag where that reaches the class's threshold."""

    def __init__(self, task: LabelTask, model: StoredModel) -> None:
        super().__init__(task, model)
        card = model.card
        self._fitted = model.thresholds.outputs.get(LABELS)
        self.names = list(task.classes(card.vocabulary)[LABELS])
        self.thresholds = model.thresholds.of(LABELS, len(self.names))
        self.thresholds[: card.vocabulary.ids.start] = np.nan  # ids before the vocabulary's first are no classes
        if self._fitted:
            self.tag_rates = np.array(self._fitted.tag_rates)
        else:
            self.tag_rates = np.array(card.class_counts) / card.videos["train"]

    def scores(self, outputs: Outputs) -> np.ndarray:
        if "scores" in outputs:
            return outputs["scores"]
        # The signature for records gives the best classes alone.
        scores = np.zeros((len(outputs["predictions"]), len(self.names)), np.float32)
        np.put_along_axis(scores, outputs["class_indexes"], outputs["predictions"], axis=1)
        return scores

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        if not self._fitted:
            raise InputError(
                "This model was stored with no calibration, so it gives no probabilities. "
                "Ask for its scores, or train a new model, which is calibrated on its validate split."
            )
        return self.calibrated(scores, np.arange(len(self.names)))

    def calibrated(self, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Scores as probabilities, given each one's class id. Unchanged if the model has no calibration."""
        if not self._fitted:
            return scores
        offsets = np.array(self._fitted.offsets)[classes]
        return expit(self._fitted.slope * logits(scores) + offsets).astype(np.float32)
