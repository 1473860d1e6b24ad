"""Feature extraction from video files, on Linux: its speed, its memory, and the encoders alone on JAX."""

import math
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from tabulate import tabulate

from filmgate.config.extract import DEFAULT_ENCODER, DEFAULT_SOUND_ENCODER, FAST_ENCODER
from filmgate.encoders.assembly import Features
from filmgate.encoders.cards import Extraction
from filmgate.encoders.configs import describe
from filmgate.encoders.extractor import Extractor
from filmgate.hardware.imports import prefer_onednn
from filmgate.media.limits import VIDEO_SUFFIXES
from filmgate.media.preparation import log_mel, resize_and_crop
from filmgate.media.settings import ImagePreparation, SoundPreparation

IMAGE_ENCODERS = [
    FAST_ENCODER,
    "timm/resnet50.a1_in1k",
    "microsoft/resnet-50",
    "facebook/dinov2-small",
    DEFAULT_ENCODER,
]
REFERENCE_BATCH = 8
Names = Annotated[list[str] | None, typer.Option("--encoder", help="May be repeated. By default, all.")]
Methods = dict[str, Callable[[], object]]

app = typer.Typer(help=__doc__)


@app.command()
def speed(videos: Path, encoders: Names = None, cores: int = 1, files_a_turn: int = 5) -> None:
    """Seconds of video a CPU-second, at one frame a second, on the files under VIDEOS. Loading is left out.

    The methods take turns on a few files each, so that a change in the machine's load touches them alike.
    Needs torch, torchvision, transformers and timm.
    """
    # Before the libraries size their thread pools. PyTorch's threads spin when they have to share a core.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    prefer_onednn()
    import benchmarks.reference_encoders  # noqa: F401 (torch must be loaded before TensorFlow)

    paths = sorted(path for path in videos.rglob("*") if path.suffix.lower() in VIDEO_SUFFIXES)
    turns, rows = [paths[start : start + files_a_turn] for start in range(0, len(paths), files_a_turn)], []
    for name in encoders or [*IMAGE_ENCODERS, DEFAULT_SOUND_ENCODER]:
        seconds, spent = 0.0, dict.fromkeys(("filmgate", "encoder alone", "reference"), 0.0)
        for turn, (length, methods) in enumerate((_sound_turns if "whisper" in name else _image_turns)(name, turns)):
            seconds += length
            for method, work in methods.items():
                if turn == 0:
                    work()  # traces the model, and starts the decoder
                before = _cpu_seconds()
                work()
                spent[method] += _cpu_seconds() - before
        rates = {method: seconds / cpu for method, cpu in spent.items()}
        ratios = {
            "× reference": spent["reference"] / spent["filmgate"],
            "% over encoder alone": 100 * (spent["filmgate"] / spent["encoder alone"] - 1),
        }
        rows.append({"encoder": name, "video, s": seconds, **rates, **ratios})
    print(tabulate(rows, "keys", "github", floatfmt=".2f"))


def _image_turns(name: str, turns: list[list[Path]]) -> Iterator[tuple[float, Methods]]:
    from benchmarks.reference_encoders import image_encoder
    from filmgate.media.decoding import VideoFile

    card, reference = describe(name), image_encoder(name)
    assert isinstance(card.preparation, ImagePreparation)
    with Extractor(Extraction(image=card)) as extractor:
        for paths in turns:
            videos = [VideoFile(str(path), frames_per_second=1) for path in paths]
            frames = [resize_and_crop(each.image, card.preparation) for video in videos for each in video.pictures()]
            methods: Methods = {
                "filmgate": partial(_extract, extractor, paths),
                "encoder alone": partial(extractor.image_encoder, frames),
                "reference": partial(_reference_images, reference, paths),
            }
            yield sum(video.sampling.seconds for video in videos), methods


def _extract(extractor: Extractor, paths: list[Path]) -> None:
    for result in extractor.extract(paths):
        if not isinstance(result, Features):
            raise result


def _reference_images(encode: Callable, paths: list[Path]) -> None:
    """The usual script: decode every frame, convert one a second, and encode in batches across files."""
    import av

    def images() -> Iterator[Any]:
        for path in paths:
            with av.open(str(path)) as container:
                start, kept = None, 0
                for frame in container.decode(video=0):
                    start = frame.time if start is None else start
                    if (frame.time or 0) - (start or 0) >= kept:
                        kept += 1
                        yield frame.to_image()

    stream = images()
    while batch := list(islice(stream, REFERENCE_BATCH)):
        encode(batch)


def _sound_turns(name: str, turns: list[list[Path]]) -> Iterator[tuple[float, Methods]]:
    """The sound half of the extractor, in this process, on two minutes of each file that has sound."""
    import av

    from benchmarks.reference_encoders import sound_encoder
    from filmgate.encoders.encoder import Encoder
    from filmgate.media.decoding import VideoFile
    from filmgate.media.sound import has_sound, sound_windows

    card = describe(name, "sound")
    encoder, reference, preparation = Encoder(card, batch_size=1), sound_encoder(name), card.preparation
    assert isinstance(preparation, SoundPreparation)
    rate, length = preparation.sample_rate, preparation.window_samples

    def spectrograms(video: VideoFile) -> list[np.ndarray]:
        return [log_mel(window, preparation) for window in sound_windows(video, rate, length)]

    def ours(video: VideoFile) -> None:
        encoder(spectrograms(video))

    def theirs(path: Path) -> None:
        with av.open(str(path)) as container:
            resample = av.AudioResampler("flt", "mono", rate).resample
            samples = np.hstack(
                [each.to_ndarray()[0] for frame in container.decode(audio=0) for each in resample(frame)]
            )
        for start in range(0, len(samples), length):
            reference(samples[start : start + length])

    for source in (path for paths in turns for path in paths if has_sound(VideoFile(str(path), 1))):
        with tempfile.TemporaryDirectory() as scratch:
            path = _looped(source, Path(scratch, "looped.mkv"), 119)
            video = VideoFile(str(path), 1)  # reading its timestamps is counted with the images
            methods: Methods = {
                "filmgate": partial(ours, video),
                "encoder alone": partial(encoder, spectrograms(video)),
                "reference": partial(theirs, path),
            }
            yield from [(video.sampling.seconds, methods)] * 3


@app.command()
def memory(video: Path, encoder: str = FAST_ENCODER, sound: str = DEFAULT_SOUND_ENCODER) -> None:
    """Peak private memory, of this process and its decoder together, on VIDEO looped to a minute and to an hour."""
    rows = []
    extraction = Extraction(image=describe(encoder), sound=describe(sound, "sound"))
    with tempfile.TemporaryDirectory() as scratch, Extractor(extraction) as extractor:
        paths = {minutes: _looped(video, Path(scratch, f"{minutes}.mp4"), 60 * minutes) for minutes in (1, 60)}
        for minutes, path in paths.items():
            peaks = _peak_megabytes(partial(_extract, extractor, [path]))
            rows.append({"minutes": minutes, **dict(zip(("together, MB", "decoder, MB"), peaks, strict=True))})
    print(tabulate(rows, "keys", "github", floatfmt=".0f"))


@app.command("jax")
def on_jax(encoders: Names = None, batch_size: int | None = None, batches: int = 10) -> None:
    """Frames a second of each encoder on JAX's default device, copies included. Needs no PyAV or TensorFlow."""
    os.environ["KERAS_BACKEND"] = "jax"
    import jax

    from filmgate.encoders.encoder import Encoder

    rows = []
    for name in encoders or IMAGE_ENCODERS:
        card = describe(name)
        assert isinstance(card.preparation, ImagePreparation)
        encoder, size = Encoder(card, batch_size), card.preparation.size
        batch = list(np.random.default_rng(0).integers(0, 256, (encoder.batch_size, size, size, 3), np.uint8))
        encoder(batch)
        start = time.perf_counter()
        rate = len(encoder(batch * batches)) / (time.perf_counter() - start)
        rows.append({"encoder": name, "device": jax.devices()[0].device_kind, "batch": len(batch), "frames/s": rate})
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))


def _looped(source: Path, target: Path, seconds: float) -> Path:
    """Copies the packets of `source` over and over, up to that many seconds."""
    import av

    with av.open(str(source)) as first, av.open(str(target), "w") as output:
        tracks = {
            each.index: output.add_stream_from_template(each) for each in first.streams.video + first.streams.audio
        }
        length = (first.duration or 0) / av.time_base + 0.1  # with a gap, so that timestamps never overlap
        for loop in range(math.ceil(seconds / length)):
            with av.open(str(source)) as original:
                for packet in original.demux(list(tracks)):
                    if packet.pts is None or packet.dts is None:
                        continue
                    shift = round(loop * length / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    if packet.dts * packet.time_base < seconds - 0.1:
                        packet.stream = tracks[packet.stream.index]
                        output.mux(packet)
    return target


def _children() -> list[Path]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(_stat(folder)[1]) == os.getpid():
                found.append(folder)
    return found


def _stat(process: Path) -> list[str]:
    """The fields after the program's name."""
    return (process / "stat").read_text().rpartition(")")[2].split()


def _cpu_seconds() -> float:
    """User and system time of this process and its running children."""
    ticks = sum(int(field) for child in _children() for field in _stat(child)[11:13])
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def _peak_megabytes(work: Callable[[], None]) -> tuple[float, float]:
    """Of this process with its children, and of the children alone."""
    processes, samples, done = [Path("/proc/self"), *_children()], [], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            sizes = [int((each / "status").read_text().split("RssAnon:")[1].split()[0]) / 1024 for each in processes]
            samples.append((sum(sizes), sum(sizes[1:])))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return max(total for total, _ in samples), max(children for _, children in samples)


if __name__ == "__main__":
    app()
