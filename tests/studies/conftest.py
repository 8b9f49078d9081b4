import pytest
from shapes import write_shapes


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    write_shapes(root / "train", 12)
    write_shapes(root / "test", 10, seed=1)
    write_shapes(root / "elsewhere", 4, seed=2, loose=True)
    write_shapes(root / "anything", 5, seed=3, loose=True)
    return root


@pytest.fixture(scope="session")
def base(folders):
    """The settings of a study whose runs take a moment."""
    sources = {"labelled": str(folders / "train"), "test": str(folders / "test")}
    return sources | {"backbone": "tiny", "steps": 3, "batch_size": 4, "dtype": "float32", "labels_per_class": 3}
