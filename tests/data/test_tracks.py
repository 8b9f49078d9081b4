import numpy as np
import pytest
from clips import write_clip
from matplotlib.cbook import get_sample_data
from PIL import Image

from fewlabel.data.catalogue import fetch
from fewlabel.data.inputs import open_images
from fewlabel.data.pixels import detector
from fewlabel.data.pixels.faces import all_faces
from fewlabel.data.pixels.pictures import NO_FACE
from fewlabel.data.settings import DataSettings
from fewlabel.data.video import tracks
from fewlabel.data.video.smoothing import smoothed
from fewlabel.data.video.tracks import Tracks
from fewlabel.errors import FewlabelError

HEADER = ["path", "label", "source", "confidence", "p_a", "p_b", "seconds", "track", "problem"]


@pytest.fixture(scope="module")
def meeting(face_detector, tmp_path_factory):
    """Two seconds of one face that drifts, and blinks out for a frame. A larger one, just like it, joins at 0.7 s."""
    portrait = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).crop((100, 40, 420, 400))
    frames = []
    for number in range(20):
        frame = Image.new("RGB", (480, 240), "grey")
        if number != 2:
            frame.paste(portrait.reduce(3), (10 + 5 * number, 50))
        if number >= 7:
            frame.paste(portrait.reduce(2), (300, 30))
        frames.append(np.asarray(frame))
    return write_clip(tmp_path_factory.mktemp("clips") / "meeting.mp4", frames)


def test_each_face_keeps_its_track_from_the_frame_it_appears_in(meeting, monkeypatch):
    searches, search = [], tracks.find_faces
    monkeypatch.setattr(tracks, "find_faces", lambda picture: searches.append(1) or search(picture))
    inputs = open_images(meeting, DataSettings(faces=True, fps=10), 48)
    chunks = list(inputs.chunks(6))
    rows = [dict(zip(inputs.columns, cells, strict=True)) for chunk in chunks for cells in chunk.cells]
    frames = {track: [round(10 * row["seconds"]) for row in rows if row["track"] == track] for track in (None, 1, 2)}
    assert frames == {None: [2], 1: [0, 1, *range(3, 20)], 2: list(range(7, 20))}
    assert chunks[0].problems[2] == NO_FACE
    assert all((row["x"] > 280) == (row["track"] == 2) for row in rows if row["track"])
    assert [(row["face"], row["track"]) for row in rows[-2:]] == [(1, 2), (2, 1)]
    assert len(searches) <= 8

    # Following a face gives the crop that a photograph of that frame gives, and that training sees.
    last = chunks[-1]
    for (box, crop), followed, row in zip(
        all_faces(fetch(last.keys[-1], inputs.packs), 48), last.images.pixels()[-2:], rows[-2:], strict=True
    ):
        assert np.corrcoef(crop.ravel(), followed.ravel())[0, 1] > 0.7  # a few degrees of tilt cost this much
        assert [row[name] for name in ("x", "y", "width", "height")] == pytest.approx(box, abs=0.15 * box[3])


def test_tracks_go_by_position_and_end_after_a_second_unseen():
    left, right, numbers = (0, 0, 50, 50), (200, 0, 50, 50), Tracks()
    assert numbers.number(0, [left, right]) == [1, 2]
    assert numbers.number(0.2, [(190, 5, 55, 55), (20, 0, 50, 50)]) == [2, 1]
    assert numbers.number(0.8, [right]) == [2]
    assert numbers.number(1.4, [left, right]) == [3, 2]
    assert numbers.number(9, [(215, 15, 20, 20), left]) == [4, 3]  # sampled rarely, and one face of another size


def row(clip, seconds, track, share, problem=None):
    answer = [None] * 5 if share is None else ["ab"[share < 0.5], "model", max(share, 1 - share), share, 1 - share]
    return [f"{clip}#0", *answer, seconds, track, problem]


def test_smoothing_equals_a_plain_centred_mean_within_each_track_and_clip():
    rng = np.random.default_rng(0)
    rows = [
        row(clip, seconds, *((track, rng.random()) if rng.random() < 0.9 else (None, None, NO_FACE)))
        for clip in ("a.mp4", "b.mp4")
        for seconds in np.cumsum(rng.random(30) / 3).tolist()
        for track in (1, 2)
    ]
    rows[60:60] = [row("a.mp4", None, None, None, "cut"), row("photo.jpg", None, None, 0.2)]
    result = list(smoothed(rows, HEADER, 1))
    assert [[one[0], *one[6:]] for one in result] == [[one[0], *one[6:]] for one in rows]
    for before, after in zip(rows, result, strict=True):
        if before[7] is None:
            assert after == before
            continue
        near = [one[4] for one in rows if (one[0], one[7]) == (before[0], before[7]) and abs(one[6] - before[6]) <= 0.5]
        assert after[:6] == pytest.approx(row(before[0][:-2], 0, 0, float(np.mean(near)))[:6], abs=1e-6)


def test_smoothing_streams_and_keeps_unfamiliar_frames_apart():
    rows = (row("a.mp4", n / 10, 1, *((0.0, "unlike") if n == 1 else (1.0,))) for n in range(10**9))
    result = smoothed(rows, HEADER, 1)
    assert [next(result)[4] for _ in range(3)] == [1, 0, 1]


@pytest.mark.parametrize(("header", "seconds"), [(HEADER[:6], 1), (HEADER, -1), (HEADER, float("nan"))])
def test_smoothing_needs_a_video_and_a_length(header, seconds):
    with pytest.raises(FewlabelError, match="--smooth"):
        smoothed([], header, seconds)


def test_the_detector_leaves_opencvs_threads_as_they_were(face_detector):
    import cv2

    before = cv2.getNumThreads()
    with detector.on_one_core():
        assert cv2.getNumThreads() == 1
    assert cv2.getNumThreads() == before
