"""The feed against a plain tf.data reader, in videos a CPU-second, and its rate from a cold page cache."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf
import typer

from benchmarks.records import build_store, generate, snapshot_of
from filmgate.config.data import YT8M_CLASSES
from filmgate.data.feed import Feed, Sampler, prefetched, with_fields
from filmgate.data.fields import Fields
from filmgate.data.layout import OFFSET, SCALE, YT8M_FRAME
from filmgate.data.store.index import Videos
from filmgate.data.store.reader import Store
from filmgate.tasks.labels import LabelTask

FRAMES = 30


def plain_reader(files: list[str], batch_size: int) -> tf.data.Dataset:
    """In the Starter's manner: parse, dequantize, pad to 300 frames and batch, then sample."""

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        lists = {each.name: tf.io.FixedLenSequenceFeature((), tf.string) for each in YT8M_FRAME.features}
        context, lists = tf.io.parse_single_sequence_example(record, {"labels": tf.io.VarLenFeature(tf.int64)}, lists)
        columns = [tf.cast(tf.io.decode_raw(lists[each.name], tf.uint8), tf.float32) for each in YT8M_FRAME.features]
        frames = tf.concat([column * SCALE + OFFSET for column in columns], axis=1)[:300]
        length, labels = tf.shape(frames)[0], context["labels"].values
        targets = tf.scatter_nd(labels[:, None], tf.ones_like(labels, tf.float32), (YT8M_CLASSES,))
        return tf.pad(frames, [[0, 300 - length], [0, 0]]), length, targets

    def sample(frames: tf.Tensor, lengths: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        times = tf.random.uniform((batch_size, FRAMES)) * tf.cast(lengths[:, None], tf.float32)
        return tf.gather(frames, tf.cast(times, tf.int32), batch_dims=1), targets

    parsed = tf.data.TFRecordDataset(files).map(parse, tf.data.AUTOTUNE)
    return parsed.batch(batch_size, drop_remainder=True).map(sample)


def pace(batches: Iterable[Any], batch_size: int) -> tuple[float, float]:
    """Videos a CPU-second, and videos a second."""
    cpu, wall = time.process_time(), time.perf_counter()
    videos = sum(batch_size for _ in batches)
    return videos / (time.process_time() - cpu), videos / (time.perf_counter() - wall)


def evict(folder: str) -> None:
    for path in Path(folder).glob("*/frames.arrow"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main(folder: Path, shards: int = 32, videos: int = 250, batch_size: int = 256, passes: int = 10) -> None:
    """FOLDER keeps the generated records and their store."""
    snapshot = snapshot_of(generate(folder, shards, videos), folder / "work")
    dataset = build_store(snapshot)
    train = Videos.read(snapshot.folder("datasets", dataset.fingerprint), "train")

    sampler = with_fields(Sampler(FRAMES), Fields(), [LabelTask(Fields()).training().targets(train, YT8M_CLASSES)])

    def feed(count: int) -> tuple[float, float]:
        source = Feed(Store(snapshot.parts(dataset.parts, dataset.layout)), train, sampler, batch_size)
        return pace(prefetched(source.batch, range(count * (len(train) // batch_size)), threads=2), batch_size)

    evict(snapshot.folder("parts"))
    results = {"feed, cold page cache": feed(1), "feed, one pass": feed(1), f"feed, {passes} passes": feed(passes)}
    reader = plain_reader([source.file.uri for source in snapshot.sources], batch_size)
    plain = max(pace(reader, batch_size) for _ in range(2))
    for name, (per_cpu, per_second) in {"plain tf.data": plain, **results}.items():
        print(f"{name:24}{per_cpu:9,.0f} videos a CPU-second ({per_cpu / plain[0]:5.1f}×) {per_second:9,.0f} a second")


if __name__ == "__main__":
    typer.run(main)
