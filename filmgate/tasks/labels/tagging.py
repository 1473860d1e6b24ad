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
    real = ranking.classes >= 0
    hits = ranking.hits[real].astype(float)
    return Pairs(ranking.classes[real], ranking.scores[real], hits, np.ones_like(hits), ranking.class_positives())


def label_thresholds(ranking: Ranking, precision: float | None) -> dict[str, OutputThresholds]:
    if (thresholds := fit_thresholds(pairs := pairs_of(ranking), precision)) is None:
        return {}
    (slope, offsets), rates = fit_calibration(pairs), pairs.above(thresholds)[0] / len(ranking)
    lists = {"thresholds": thresholds.round(7), "tag_rates": rates.round(6), "offsets": offsets.round(4)}
    return {LABELS: OutputThresholds(slope=slope, **{name: each.tolist() for name, each in lists.items()})}


class LabelPredictor(Predictor[LabelTask]):
    def __init__(self, task: LabelTask, model: StoredModel) -> None:
        super().__init__(task, model)
        card, self._fitted = model.card, model.thresholds.outputs.get(LABELS)
        self.names = list(task.classes(card.vocabulary)[LABELS])
        self.thresholds = model.thresholds.of(LABELS, len(self.names))
        self.thresholds[: card.vocabulary.ids.start] = np.nan
        usual = np.array(card.class_counts) / card.videos["train"]
        self.tag_rates = np.array(self._fitted.tag_rates) if self._fitted else usual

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
        if not self._fitted:
            return scores
        return expit(self._fitted.slope * logits(scores) + np.array(self._fitted.offsets)[classes]).astype(np.float32)
