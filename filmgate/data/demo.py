"""The demo's data and config."""

from filmgate import storage
from filmgate.data.synthetic import SyntheticVideos
from filmgate.runtime.console import say

CONFIG = """\
data:
  train: train/*.tfrecord
  test: test/*.tfrecord
  segments: segments/*.tfrecord
  vocabulary: vocabulary.csv
train:
  segment_epochs: 2
"""


def demo_config(workdir: str) -> str:
    """The config's location, after making the data if it is not there."""
    location = storage.join(workdir, "demo")
    if not storage.exists(location):
        say(f"Demo: generating frame-level records in {location}")
        with storage.staged(location) as folder:
            synthetic = SyntheticVideos()
            synthetic.write(folder / "train", "train", shards=8, videos=200)
            synthetic.write(folder / "test", "test", shards=2, videos=200)
            synthetic.write(folder / "segments", "rated", shards=3, videos=200, rated=True)
            synthetic.write_vocabulary(folder / "vocabulary.csv")
            (folder / "config.yaml").write_text(CONFIG)
    return storage.join(location, "config.yaml")
