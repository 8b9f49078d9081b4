import numpy as np
import pytest

from fewlabel import FewlabelError
from fewlabel.cli.options import keywords
from fewlabel.runs.request import make_request


def settings(config=None, **options):
    return make_request({"labelled": "somewhere"} | options, config).before_planning()


def test_every_bad_setting_is_named_at_once():
    with pytest.raises(FewlabelError) as raised:
        settings(mirorr=False, steps=-1, tune="most", method="fixmatch", threshold="high")
    for part in "'mirorr': did you mean 'mirror'", "steps cannot be -1", "head, last:N", "threshold cannot be 'high'":
        assert part in str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.9}, "belongs to --method .*fixmatch"),
        ({"minutes": 1, "steps": 5}, "not both"),
        ({"tune": "scratch", "pool_views": 3}, "pool_views would do nothing"),
        ({"method": "fixmash"}, "Unknown method"),
        ({"labelled": None}, "No labelled images"),
        ({"config": "absent.toml"}, "Cannot read the settings file"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(FewlabelError, match=message):
        settings(**options)


def test_options_beat_the_file_whose_paths_are_relative_to_it(tmp_path):
    (tmp_path / "faces").mkdir()
    (tmp_path / "a.toml").write_text('labelled = "faces"\nseed = 3\nbatch-size = 8\nsteps = 5\n')
    request = make_request({"seed": 4, "minutes": 2, "size": None}, tmp_path / "a.toml")
    assert request.values == {"seed": 4, "batch_size": 8, "minutes": 2}
    assert request.sources.labelled == [str(tmp_path / "faces")]


def test_keys_reach_the_run_the_data_and_the_method():
    made = settings(method="FixMatch", threshold=0.5, mirror=False, labels_per_class=3)
    assert (made.method_settings.threshold, made.run.mirror, made.data.labels_per_class) == (0.5, False, 3)


def test_a_list_of_images_is_one_source_and_a_list_of_paths_is_several():
    image = np.zeros((8, 8, 3), np.uint8)
    pair = ([image, image], ["a", "b"])
    sources = make_request({"labelled": [pair, "more"], "unlabelled": [image, image]}).sources
    assert (len(sources.labelled), len(sources.unlabelled)) == (2, 1)
    assert len(make_request({"labelled": pair}).sources.labelled) == 1


def test_set_reads_toml_values_and_bare_words():
    assignments = ["mirror=false", "passes=joint", "threshold = 0.9", "class-shares={a=1,b=3}", "baseline=False"]
    assert keywords({"assignments": assignments, "seed": None}) == {
        "mirror": False,
        "passes": "joint",
        "threshold": 0.9,
        "class_shares": {"a": 1, "b": 3},
        "baseline": "False",
    }
    assert settings(baseline="False").run.baseline is False


def test_a_run_folder_does_not_hide_the_data_set_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = make_request({"labelled": "cifar100"}, None).identity()
    (tmp_path / "cifar100").mkdir()
    (tmp_path / "cifar100" / ".fewlabel").touch()
    assert make_request({"labelled": "cifar100"}, None).identity() == before
