import av

from filmgate.sources.drawn import SECONDS, SHAPES, draw_clips


def test_clips_are_seeded_and_fit_for_a_browser(tmp_path):
    paths = draw_clips(tmp_path / "two", 2)
    assert sorted(tmp_path.glob("two/*/*.mp4")) == sorted(paths)
    assert [path.parent.name for path in paths[::2]] == list(SHAPES)
    drawn = [path.read_bytes() for path in paths]
    assert len(set(drawn)) == len(drawn)
    assert [path.read_bytes() for path in draw_clips(tmp_path / "one", 1)] == drawn[::2]
    assert draw_clips(tmp_path / "other", 1, seed=1)[0].read_bytes() != drawn[0]

    assert drawn[0].index(b"moov") < drawn[0].index(b"mdat")
    with av.open(str(paths[0])) as container:
        track = container.streams.video[0]
        assert (track.codec_context.name, track.pix_fmt) == ("h264", "yuv420p")
        assert container.duration == SECONDS * av.time_base
