"""The feed against a plain tf.data reader, in videos a CPU-second, and its rate from a cold page cache."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
import typer

from benchmarks.records import build_store, evict, generate, snapshot_of
from filmgate.config.data import YT8M_CLASSES
from filmgate.data.feed import Feed, Sampler, prefetched, with_fields
from filmgate.data.fields import Fields
from filmgate.data.layout import OFFSET, SCALE, YT8M_FRAME
from filmgate.data.store import Store, Videos
from filmgate.tasks.labels import LabelTask

SAMPLED_FRAMES = 30
PADDED_FRAMES = 300


class Rates(NamedTuple):
    """How many videos a reader gives."""

    per_cpu_second: float
    per_second: float


def plain_reader(files: list[str], batch_size: int) -> tf.data.Dataset:
    """Reads as YouTube-8M's starter code does: parse, dequantize, pad and batch, then sample.

    A batch is frames [batch_size, SAMPLED_FRAMES, width] and targets [batch_size, classes].
    """
    names = [feature.name for feature in YT8M_FRAME.features]
    context_spec = {"labels": tf.io.VarLenFeature(tf.int64)}
    frames_spec = {name: tf.io.FixedLenSequenceFeature((), tf.string) for name in names}

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        context, features = tf.io.parse_single_sequence_example(record, context_spec, frames_spec)
        columns = [tf.cast(tf.io.decode_raw(features[name], tf.uint8), tf.float32) for name in names]
        frames = tf.concat([column * SCALE + OFFSET for column in columns], axis=1)[:PADDED_FRAMES]
        length = tf.shape(frames)[0]
        labels = context["labels"].values
        targets = tf.scatter_nd(labels[:, None], tf.ones_like(labels, tf.float32), (YT8M_CLASSES,))
        return tf.pad(frames, [[0, PADDED_FRAMES - length], [0, 0]]), length, targets

    def sample(frames: tf.Tensor, lengths: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        times = tf.random.uniform((batch_size, SAMPLED_FRAMES)) * tf.cast(lengths[:, None], tf.float32)
        return tf.gather(frames, tf.cast(times, tf.int32), batch_dims=1), targets

    parsed = tf.data.TFRecordDataset(files).map(parse, tf.data.AUTOTUNE)
    return parsed.batch(batch_size, drop_remainder=True).map(sample)


def measure(batches: Iterable[Any], batch_size: int) -> Rates:
    """Reads all the batches, and returns how fast they came."""
    cpu_started = time.process_time()
    started = time.perf_counter()
    videos = sum(batch_size for _ in batches)
    cpu_seconds = time.process_time() - cpu_started
    seconds = time.perf_counter() - started
    return Rates(videos / cpu_seconds, videos / seconds)


def main(folder: Path, shards: int = 32, videos: int = 250, batch_size: int = 256, passes: int = 10) -> None:
    """Prints the rates of the plain reader and of the feed. FOLDER keeps the generated records and their store."""
    snapshot = snapshot_of(generate(folder, shards, videos), folder / "work")
    dataset = build_store(snapshot)
    parts = snapshot.parts(dataset.parts, dataset.layout)
    train = Videos.read(snapshot.folder("datasets", dataset.fingerprint), "train")
    targets = LabelTask(Fields()).training().targets(train, YT8M_CLASSES)
    sampler = with_fields(Sampler(SAMPLED_FRAMES), Fields(), [targets])

    def measure_feed(pass_count: int) -> Rates:
        feed = Feed(Store(parts), train, sampler, batch_size)
        steps = pass_count * (len(train) // batch_size)
        return measure(prefetched(feed.batch, range(steps), threads=2), batch_size)

    evict(parts)
    feed_rates = {
        "feed, cold page cache": measure_feed(1),
        "feed, one pass": measure_feed(1),
        f"feed, {passes} passes": measure_feed(passes),
    }
    reader = plain_reader([shard.file.uri for shard in snapshot.sources], batch_size)
    plain = max(measure(reader, batch_size) for _ in range(2))
    for name, (per_cpu_second, per_second) in {"plain tf.data": plain, **feed_rates}.items():
        ratio = per_cpu_second / plain.per_cpu_second
        print(f"{name:24}{per_cpu_second:9,.0f} videos a CPU-second ({ratio:5.1f}×) {per_second:9,.0f} a second")


if __name__ == "__main__":
    typer.run(main)
