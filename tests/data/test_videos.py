import gc
import os
import sys
from fractions import Fraction

import av
import numpy as np
import psutil
import pytest
from clips import number_of, numbered, packets, write_clip
from data.making import class_folders, found, listing, load, names, picture, save, write

from fewlabel.data import limits
from fewlabel.data.catalogue import fetch
from fewlabel.data.inputs import load_labelled, open_images
from fewlabel.data.readers.sources import open_source
from fewlabel.data.settings import DataSettings
from fewlabel.data.video import clips
from fewlabel.data.video.clips import open_clip
from fewlabel.data.video.frame_index import open_video
from fewlabel.errors import FewlabelError

FORMS = [
    ("mp4", "libx264", {"bf": "3", "b_strategy": "0"}),
    ("mov", "libx264", {"x264-params": "open-gop=1:b-adapt=0"}),
    ("mkv", "libx264", {}),
    ("mts", "libx264", {}),
    ("flv", "libx264", {}),
    ("avi", "libx264", {"bf": "3", "b_strategy": "0"}),
    ("avi", "mpeg4", {"bf": "2"}),
    ("avi", "mjpeg", {}),
    ("mpg", "mpeg2video", {"bf": "2"}),
    ("wmv", "wmv2", {}),
    ("webm", "libvpx-vp9", {"deadline": "realtime"}),
]


def read(source, side=64, **settings):
    """The key's end, the seconds, and the number that the picture shows or else its problem."""
    rows = []
    for chunk in open_images(source, DataSettings(**settings), side).chunks(7):
        pictures = iter(chunk.images.pixels())
        for key, (seconds,), problem in zip(chunk.keys, chunk.cells, chunk.problems, strict=True):
            rows.append((key.rpartition(os.sep)[2], seconds, problem or number_of(next(pictures))))
    return rows


def scene(path, count=10):
    """Frames that are no copies of each other, so that only their clip can group them."""
    return write_clip(path, [picture(*path.parts[-2:], number, side=32) for number in range(count)])


@pytest.mark.parametrize(("ending", "codec", "options"), FORMS)
def test_a_frame_is_the_same_in_any_order_and_has_its_time(tmp_path, ending, codec, options):
    path = write_clip(tmp_path / f"clip.{ending}", 50, 25, codec, options=options)
    assert read(path) == [(f"{path.name}#{n}", pytest.approx(n / 25), n) for n in range(0, 50, 5)]
    clip, order = open_clip(str(path)), np.random.default_rng(0).permutation(50).tolist()
    assert [number_of(clip.fetch(number)) for number in order] == order


def test_times_are_those_of_the_file_and_gaps_are_not_filled(tmp_path):
    times = [0, 40, 90, 480, 510, 2600, 2700, 3000]
    path = write_clip(tmp_path / "uneven.mkv", len(times), times=[time + 5000 for time in times])
    assert [row[1:] for row in read(path, fps=2)] == [(0, 0), (0.51, 4), (2.6, 5), (3, 7)]
    assert [row[1] for row in read(path, fps=1000)] == [time / 1000 for time in times]


@pytest.mark.parametrize("rate", [30, Fraction(30000, 1001)])
def test_the_clips_own_rate_takes_every_frame_despite_rounded_times(tmp_path, rate):
    assert [row[2] for row in read(write_clip(tmp_path / "clip.mkv", 40, rate), fps=30)] == list(range(40))


def test_frames_that_a_trimmed_file_hides_are_not_read(tmp_path):
    with av.open(str(write_clip(tmp_path / "whole.mp4"))) as whole, av.open(str(tmp_path / "cut.mp4"), "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in filter(lambda one: one.size, whole.demux()):
            shift = int(Fraction(3, 10) / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            cut.mux(packet)
    assert [row[1:] for row in read(tmp_path / "cut.mp4", fps=1)] == [(0, 3), (1, 13), (2, 23)]


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (-90, False), (180, False), (0, True), (90, True)])
def test_frames_are_turned_as_a_player_turns_them(tmp_path, degrees, mirrored):
    path = write_clip(tmp_path / "phone.mov", 3, prepare=lambda one: one.set_display_rotation(degrees, hflip=mirrored))
    expected = np.rot90(numbered(1), degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(open_clip(str(path)).fetch(1) - expected.astype(int)).mean() < 6


def test_pixels_are_made_square_and_colours_follow_the_files_standard(tmp_path):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio, stream.codec_context.colorspace = Fraction(3, 2), 1  # BT.709

    red = av.VideoFrame.from_ndarray(np.full((48, 64, 3), (200, 30, 60), np.uint8))
    with av.open(str(tmp_path / "wide.mp4"), "w") as file:
        prepare(stream := file.add_stream("libx264", 10, width=64, height=48))
        file.mux([*stream.encode(red.reformat(format="yuv420p", dst_colorspace="itu709")), *stream.encode()])
    pixels = open_clip(str(tmp_path / "wide.mp4")).fetch(0)
    assert pixels.shape == (48, 96, 3)
    assert pixels[20, 20].tolist() == pytest.approx([200, 30, 60], abs=4)


def test_a_clip_is_decoded_once_for_prediction(tmp_path, monkeypatch):
    path, starts, original = write_clip(tmp_path / "clip.mp4", 60), [], clips._OpenVideo.decoded_from
    monkeypatch.setattr(clips._OpenVideo, "decoded_from", lambda self, key: starts.append(key) or original(self, key))
    assert len(read(path, fps=10)) == 60
    assert starts == [0]


@pytest.mark.parametrize(("ending", "codec"), [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "mpeg4")])
def test_a_cut_file_gives_its_start_and_says_where_it_stops(tmp_path, capsys, ending, codec):
    front = {"movflags": "faststart"} if ending == "mp4" else {}
    path = write_clip(tmp_path / f"cut.{ending}", 50, codec=codec, options={"bf": "0"}, container=front)
    path.write_bytes(path.read_bytes()[: packets(path)[24][0]])
    *frames, last = read(path, fps=10)
    assert [row[2] for row in frames] == list(range(24))
    assert last == (f"{path.name}#24", None, "the video stops at 2.40 s: it should last 5.00 s")
    assert last[2] in capsys.readouterr().err


def test_damage_costs_the_frames_up_to_the_next_key_frame_at_any_rate(tmp_path, capsys):
    path = write_clip(tmp_path / "damaged.mp4", 30, options={"bf": "0"})
    start, size, _ = packets(path)[13]
    data = path.read_bytes()
    path.write_bytes(data[:start] + b"\xff" * size + data[start + size :])
    expected = [*range(13), *["the video is damaged at 1.30 s"] * 7, *range(20, 30)]
    assert [row[2] for row in read(path, fps=10)] == expected
    assert [row[2] for row in read(path, fps=2)] == expected[::5]
    assert "damaged.mp4: the video is damaged at 1.30 s" in capsys.readouterr().err


def test_joined_recordings_stop_where_time_jumps_back(tmp_path):
    path = write_clip(tmp_path / "joined.mts", 25, 25)
    path.write_bytes(path.read_bytes() * 2)
    assert [row[2] for row in read(path)] == [0, 5, 10, 15, 20, "the video stops at 1.00 s: its time stamps jump back"]


def test_an_unreadable_video_is_refused_alone_and_listed_among_others(tmp_path):
    write_clip(tmp_path / "good.mp4", 2)
    write(tmp_path / "empty.mp4", "")
    write(tmp_path / "playlist.mp4", "ffconcat version 1.0\nfile good.mp4\n")
    for name in "empty.mp4", "playlist.mp4":
        with pytest.raises(FewlabelError, match=f"{name}: not a video"):
            read(tmp_path / name)
    problem = "not a video, or one with a damaged header"
    assert read(tmp_path) == [("empty.mp4#0", None, problem), ("good.mp4#0", 0, 0), ("playlist.mp4#0", None, problem)]


@pytest.mark.parametrize(
    ("limit", "value"), [("VIDEO_BYTES", 99), ("VIDEO_HOURS", 1), ("VIDEO_FRAMES", 2), ("VIDEO_PIXELS", 999)]
)
def test_a_video_past_a_limit_is_refused_by_its_header(tmp_path, monkeypatch, limit, value):
    path = write_clip(tmp_path / "long.mp4", 3, Fraction(1, 2000))
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.setattr("fewlabel.data.video.frame_index.timed_packets", lambda *_: pytest.fail("read on"))
    with pytest.raises(FewlabelError, match=f"more than the limit of {value} .* Cut it"):
        read(path)


def test_many_clips_leave_no_file_open(tmp_path):
    for number in range(6):
        write_clip(tmp_path / f"{number}.mp4", 3)
    gc.disable()
    try:
        assert len(read(tmp_path)) == 12
        assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]
    finally:
        gc.enable()


def test_too_many_frames_ask_for_a_lower_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_ROWS", 10)
    with pytest.raises(FewlabelError, match="lower --fps"):
        read(write_clip(tmp_path / "clip.mp4"))


def test_without_pyav_the_extra_is_named_and_pictures_still_work(tmp_path, monkeypatch):
    path = write_clip(class_folders(tmp_path) / "happy/clip.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    assert len(load(tmp_path).labelled) == 6
    with pytest.raises(FewlabelError, match=r"pip install.*\[video\]"):
        read(path)


def test_class_folders_label_frames_and_each_clip_is_one_group(tmp_path):
    for name in "happy/a.mp4", "happy/b.MOV", "sad/c.mkv", "sad/d.mp4":
        scene(tmp_path / name)
    data = load(tmp_path, fps=2)
    assert sorted(names(data.labelled))[:3] == ["a.mp4#0", "a.mp4#5", "b.MOV#0"]
    assert data.labelled.labels.tolist() == [0] * 4 + [1] * 4
    for images in data.labelled, load_labelled(tmp_path, data.classes, DataSettings(fps=2), 16):
        assert len(set(images.groups)) == len(set(zip([name[0] for name in names(images)], images.groups))) == 4  # noqa: B905
    (chunk,) = open_images(tmp_path, DataSettings(fps=2), 16).chunks(99)
    np.testing.assert_array_equal(chunk.images.pixels(), data.labelled.pixels())


def test_a_test_share_takes_whole_clips_and_a_subject_joins_clips(tmp_path):
    for name in "happy", "sad":
        for person in "ann", "bob", "cy", "di":
            scene(tmp_path / name / f"{person}_{name}.mp4", 6)
    data = load(tmp_path, test_share=0.25)
    trained, tested = ({name.partition("#")[0] for name in names(part)} for part in (data.labelled, data.test))
    assert (len(trained), len(tested), trained & tested) == (6, 2, set())
    assert len(set(load(tmp_path, subject="{subject}_*").labelled.groups)) == 4


def test_a_table_names_whole_clips_or_frames_whatever_the_rate(tmp_path):
    write_clip(tmp_path / "clips/a.mp4", 20)
    write_clip(tmp_path / "clips/b.mp4", 20)
    table = write(tmp_path / "labels.csv", "path,label\nclips/a.mp4,x\nclips/b.mp4#7,y\nclips/b.mp4#99,y\n")
    assert [row[2] for row in read(table, fps=1)] == [0, 10, 7, "the video has no such frame"]
    listed = open_source(table, DataSettings(fps=1), labels_needed=True)
    assert listed.rows["label"].to_list() == ["x", "x", "y", "y"]
    assert number_of(fetch(listed.rows["key"][2], listed.packs)) == 7
    beside = write(tmp_path / "clips/labels.csv", "file,label\na.mp4,x\nb.mp4,y\n")
    assert listing(beside.parent).counts.labelled == 20


def test_a_changed_clip_is_decoded_again(tmp_path):
    for name in "happy/a.mp4", "sad/b.mp4":
        scene(tmp_path / name, 2)
    before = load(tmp_path).labelled.hashes
    write_clip(tmp_path / "sad/b.mp4", 2)
    assert (load(tmp_path).labelled.hashes == before).tolist() == [True, False]


def test_videos_beside_pictures_are_read_only_when_asked_for(tmp_path):
    scene(class_folders(tmp_path) / "happy/party.mp4")
    data = load(tmp_path)
    assert (len(data.labelled), found(data)["passed_over"]) == (6, 1)
    assert "--fps" in data.findings[0]["message"]
    assert open_images(tmp_path, DataSettings(), 16).columns == ()
    data = load(tmp_path, fps=2)
    assert (len(data.labelled), found(data).keys() & {"passed_over", "no_subject"}) == (8, set())
    assert [row[1] for row in read(tmp_path, fps=2)] == [None] * 3 + [0, 0.5] + [None] * 3


def test_a_folder_still_stands_for_its_table_of_pictures_beside_a_video(tmp_path):
    pictures = [save(tmp_path / "elsewhere" / f"{name}.png") for name in "ab"]
    write(tmp_path / "study/labels.csv", f"path,label\n{pictures[0]},x\n{pictures[1]},y\n")
    write_clip(tmp_path / "study/instructions.mp4")
    assert names(load(tmp_path / "study").labelled) == ["a.png", "b.png"]


def test_a_title_that_is_not_unicode_does_not_matter(tmp_path):
    clip = write_clip(tmp_path / "clip.mkv", prepare=lambda stream: stream.metadata.update(title="cafe au lait"))
    clip.write_bytes(clip.read_bytes().replace(b"cafe au", b"caf\xe9 au"))
    container, stream = open_video(str(clip))
    with container:
        assert stream.metadata["title"].endswith("au lait")
        assert number_of(next(container.decode(stream)).to_ndarray(format="rgb24")) == 0
