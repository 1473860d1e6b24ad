"""Scores the validate split after each epoch, each worker taking a share."""

import pickle
from collections.abc import Callable, Sequence

import numpy as np

from components.train.cluster import Cluster
from filmgate.manifests import Epoch
from filmgate.metrics import Ranking
from filmgate.models import VideoModel
from filmgate.store.index import Videos
from filmgate.store.reader import Store


class Validator:
    """Holds a float32 copy of the model, outside any distribution, so workers need not keep in step."""

    def __init__(
        self,
        model: VideoModel,
        store: Store,
        videos: Videos,
        cluster: Cluster,
        exchange: Callable[[bytes], list[bytes]],
    ) -> None:
        self.model, self._store, self._exchange = model, store, exchange
        self._videos = store.view(videos)[np.array_split(np.arange(len(videos)), cluster.size)[cluster.index]]

    def __call__(self, weights: Sequence[np.ndarray]) -> dict[str, float]:
        self.model.set_weights(weights)
        own = [self._score(batch) for batch in self._store.batches(self._videos)]
        scored = [pair for message in self._exchange(pickle.dumps(own)) for pair in pickle.loads(message)]
        ranking = Ranking.concatenate([ranking for ranking, _ in scored])
        return {"loss": sum(loss for _, loss in scored) / len(ranking), **ranking.metrics()}

    def rank(self, epoch: Epoch) -> tuple[float, ...]:
        """Higher is better. The loss decides between epochs whose GAP is the same, as on a tiny split."""
        return epoch.validation["gap"], -epoch.validation["loss"]

    def _score(self, videos: Videos) -> tuple[Ranking, float]:
        # Shapes are rounded up, since each new one is compiled afresh.
        padded = videos[np.minimum(np.arange(_rounded(len(videos))), len(videos) - 1)]
        frames = self._store.whole(padded, _rounded(int(videos.frames.max())))
        logits = self.model.predict_on_batch({"frames": frames, "lengths": padded.frames})
        head, labels = self.model.head, padded.label_ids(_rounded(padded.most_labels))
        losses, scores = np.asarray(head.loss(logits, head.targets(labels))), np.asarray(head.scores(logits))
        real = slice(len(videos))
        return Ranking.of(scores[real], labels[real]), float(losses[real].sum(dtype=np.float64))


def _rounded(size: int) -> int:
    """The next power of two, or from 64 on the next multiple of 64."""
    return 1 << max(0, size - 1).bit_length() if size < 64 else -(-size // 64) * 64
