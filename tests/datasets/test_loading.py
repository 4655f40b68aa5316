import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xai_utils as xai

CLEAN = "-1\t0.5\t1.25\t2\n1\t3\t4.5\t5\n"


def pair(folder, train, test=None, suffix=".tsv"):
    for split, text in (("TRAIN", train), ("TEST", test or train)):
        (folder / f"Set_{split}{suffix}").write_bytes(text.encode())
    return xai.load(folder / f"Set_TRAIN{suffix}")


@pytest.mark.parametrize(
    ("name", "sizes", "shape", "classes"),
    [
        ("FordA", (3601, 0, 1320), (1, 500), 2),
        ("ElectricDevices", (8926, 0, 7711), (1, 96), 7),
        ("ChlorineConcentration", (467, 0, 3840), (1, 166), 3),
        ("Earthquakes", (322, 0, 139), (1, 512), 2),
        ("MelbournePedestrian", (1194, 0, 2439), (1, 24), 10),
        ("breast_cancer", (364, 91, 114), (30,), 2),
        ("mnist", (60_000, 0, 10_000), (1, 28, 28), 10),
        ("Fashion-MNIST", (20_000, 10_000, 10_000), (1, 28, 28), 10),
        ("BasicMotions", (40, 0, 40), (6, 100), 4),  # these two come with aeon
        ("JapaneseVowels", (270, 0, 370), (12, 29), 9),
    ],
)
def test_sets_have_their_published_sizes(name, sizes, shape, classes):
    data = xai.load(name)
    assert (len(data.y_train), len(data.y_val), len(data.y_test)) == sizes
    assert (data.x_test.shape[1:], data.x_test.dtype) == (shape, np.float32)
    assert_array_equal(np.unique(data.y_train), np.arange(classes))


def test_known_values():
    assert xai.load("FordA").class_names == ["-1", "1"]
    assert xai.load("MNIST").x_train.mean(dtype=float) == pytest.approx(0.1307, abs=1e-4)
    assert xai.load("BasicMotions").class_names == ["Badminton", "Running", "Standing", "Walking"]
    melbourne = xai.load("MelbournePedestrian")
    assert melbourne.gaps + melbourne.padding == 253


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", "   "),
        CLEAN.replace("\t", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Engine noise\n\t\t\t\nlabel\tt1\tt2\tt3\n" + CLEAN,
        "label\t0\t1\t2\n" + CLEAN,
        CLEAN.replace("\n", "\t\n"),
        "-1.0000000e+00 0.5 1.25 2\n1.0000000e+00 3 4.5 5\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    data = pair(tmp_path, text)
    assert data.x_train[:, 0].tolist() == [[0.5, 1.25, 2], [3, 4.5, 5]]
    assert (data.y_train.tolist(), data.class_names) == ([0, 1], ["-1", "1"])


@pytest.mark.parametrize("names", [["-1", "1", "5"], ["1", "2", "10"], ["cat", "dog", "eel"]])
def test_one_label_mapping_when_the_test_file_lacks_a_class(tmp_path, names):
    lines = [f"{name}\t1.5\t2\n" for name in names]
    data = pair(tmp_path, "".join(lines[::-1]), lines[2] + lines[1])
    assert (data.y_train.tolist(), data.y_test.tolist()) == ([2, 1, 0], [2, 1])
    assert data.class_names == names


def test_padding_and_gaps_are_told_apart(tmp_path):
    data = pair(tmp_path, "a,1,2,NaN\nb,1,NaN,3\n", "a,4\nb,NaN,5,6\n")
    assert data.x_train[:, 0].tolist() == [[1, 2, 0], [1, 2, 3]]
    assert data.x_test[:, 0].tolist() == [[4, 0, 0], [5, 5, 6]]
    assert (data.gaps, data.padding) == (2, 3)


def test_arff_and_npz(tmp_path):
    arff = "@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute c {x,y}\n@data\n"
    assert pair(tmp_path, arff + "1,2,y\n3,4,x\n", suffix=".arff").y_test.tolist() == [1, 0]
    images = np.full((2, 3, 4, 4), 51, np.uint8)
    np.savez(
        tmp_path / "own.npz", X_train=images, y_train=["b", "a"], X_test=images, y_test=["a", "a"]
    )
    data = xai.load(tmp_path / "own.npz")
    assert_allclose(data.x_train, 0.2)
    assert (data.kind, data.y_train.tolist()) == ("image", [1, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1\t2\toops\t3\n", "line 3.*oops"),
        ("1\t1,250\t2\n2\t3\t4\n", "decimals or thousands"),
        ("1\t2\t3\n1\t4\t5\n", "one class"),
        (CLEAN + "1\tinf\t2\t3\n", "infinity"),
        (CLEAN + "\t1\t2\t3\n", "without a label"),
        ("\n", "holds no series"),
    ],
)
def test_bad_files_name_their_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        pair(tmp_path, text)


def test_bad_sources(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'FordA'"):
        xai.load("FordAA")
    (tmp_path / "Set_TRAIN.tsv").write_text(CLEAN)
    with pytest.raises(FileNotFoundError, match="Set_TEST"):
        xai.load(tmp_path / "Set_TRAIN.tsv")
    np.savez(tmp_path / "pickled.npz", x_train=np.array([{}]))
    with pytest.raises(ValueError, match="plain arrays"):
        xai.load(tmp_path / "pickled.npz")


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*args):
        raise OSError("no route")

    monkeypatch.setattr("aeon.datasets.load_classification", offline)
    with pytest.raises(ConnectionError, match="FordB_TRAIN"):
        xai.load("fordb")


def test_images_with_their_channels_last_or_none(tmp_path, rng):
    x, y = rng.random((4, 8, 8, 3), np.float32), np.array([[0], [1], [0], [1]])
    np.savez(tmp_path / "last.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    data = xai.load(tmp_path / "last.npz")
    np.testing.assert_array_equal(data.x_test, x.transpose(0, 3, 1, 2))
    assert data.y_test.tolist() == [0, 1, 0, 1]
    np.savez(tmp_path / "none.npz", x_train=x[..., 0], y_train=y, x_test=x[..., 0], y_test=y)
    with pytest.raises(ValueError, match="could be grey images or series"):
        xai.load(tmp_path / "none.npz")
