"""Series in the UCR archive's text, in .ts and in ARFF."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xai_utils as xai

CLEAN = "-1\t0.5\t1.25\t2\n1\t3\t4.5\t5\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", "   "),
        CLEAN.replace("\t", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Engine noise\n\t\t\t\nlabel\tt1\tt2\tt3\n" + CLEAN,
        "Year\t2024\n" + CLEAN,
        "label\t0\t1\t2\n" + CLEAN,
        CLEAN.replace("\n", "\t\n"),
        "-1.0000000e+00 0.5 1.25 2\n1.0000000e+00 3 4.5 5\n",
    ],
)
def test_files_as_people_save_them(load_pair, text):
    data = load_pair(text)
    assert data.x_train[:, 0].tolist() == [[0.5, 1.25, 2], [3, 4.5, 5]]
    assert (data.y_train.tolist(), data.class_names) == ([0, 1], ["-1", "1"])


@pytest.mark.parametrize("names", [["-1", "1", "5"], ["1", "2", "10"], ["cat", "dog", "eel"]])
def test_one_label_mapping_when_the_test_file_lacks_a_class(load_pair, names):
    lines = [f"{name}\t1.5\t2\n" for name in names]
    data = load_pair("".join(lines[::-1]), lines[2] + lines[1])
    assert (data.y_train.tolist(), data.y_test.tolist()) == ([2, 1, 0], [2, 1])
    assert data.class_names == names


def test_padding_and_gaps_are_told_apart(load_pair):
    data = load_pair("a,1,2,NaN\nb,1,NaN,3\n", "a,4\nb,NaN,5,6\n")
    assert data.x_train[:, 0].tolist() == [[1, 2, 0], [1, 2, 3]]
    assert data.x_test[:, 0].tolist() == [[4, 0, 0], [5, 5, 6]]
    assert (data.gaps, data.padding) == (2, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1\t2\toops\t3\n", "line 3.*oops"),
        ("1\t1,250\t2\n2\t3\t4\n", "line 1: .1,250. may have a decimal comma or a thousands"),
        ("1\t2\t3\n1\t4\t5\n", "one class"),
        (CLEAN + "1\tinf\t2\t3\n", "infinity"),
        (CLEAN + "\t1\t2\t3\n", "without a label"),
        ("".join(f"{i / 7}\t1\t2\n" for i in range(50)), "not a class.*--task regression"),
        ("1\toops\t3\n" + CLEAN, "line 1.*oops"),
        ("label\tx1\tx2\tx3\n" + CLEAN, "--kind series.*--kind table"),
        ("0\t1\t2\t3\n" + CLEAN, "--kind series"),
        ("\n", "holds no series"),
    ],
)
def test_bad_files_name_their_cause(load_pair, text, message):
    with pytest.raises(ValueError, match=message):
        load_pair(text)


def test_options_settle_the_doubts_of_a_series_file(load_pair):
    text = "1;1,250;2\n2;3;gap\n"
    assert load_pair(text, decimal=",", missing="gap").x_test[0].tolist() == [[1.25, 2]]
    assert load_pair(text, decimal=".", missing="gap").x_test[0].tolist() == [[1250, 2]]
    assert load_pair("label\tx1\tx2\tx3\n" + CLEAN, kind="series").x_test.shape == (2, 1, 3)
    assert load_pair("0.5,1\n2.5,3\n", task="regression").y_test.tolist() == [0.5, 2.5]


def ts(body, tags="@classLabel true a b"):
    return f"# about\n@problemName Set\n{tags}\n@data\n{body}\n"


def test_ts_labels_keep_their_letters(load_pair):
    text = ts("1,2:b\n\n?,4:Banana\n5,NaN:B", "@classLabel true B b Banana")
    data = load_pair(text, suffix=".ts")
    assert [data.class_names[k] for k in data.y_test] == ["b", "Banana", "B"]
    assert data.x_test[:, 0].tolist() == [[1, 2], [4, 4], [5, 0]]


STAMPS = "@timeStamps true\n@classLabel true a b"


@pytest.mark.parametrize("stamps", [(0, 1), ("2020-01-01 00:00:00", "2020-01-01 00:30:00")])
def test_ts_values_with_time_stamps(load_pair, stamps):
    channels = "({0},-2),({1},3e-2):({0},7),({1},-0.5)".format(*stamps)
    data = load_pair(ts(f"{channels}:a\n{channels}:b", STAMPS), suffix=".ts")
    assert_allclose(data.x_test[0], [[-2, 0.03], [7, -0.5]], rtol=1e-6)


def test_ts_with_a_target_is_a_regression(load_pair):
    data = load_pair(ts("1,2:3\n4,5:6", "@targetLabel true"), suffix=".ts")
    assert (data.task, data.y_test.tolist()) == ("regression", [3, 6])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ts("1,2:a\n3,4"), "line 6.*cut short"),
        (ts("1,2:a\n3,4:c"), "line 6.*does not list 'c'"),
        (ts("1,2:a\n3,x:b"), "line 6.*'x'"),
        (ts("1,2:a\n3,4:5,6:b"), "2 channels, not 1"),
        (ts("1,2:a\n3:b", "@equalLength true\n@classLabel true a b"), "@equalLength"),
        (ts("1,2", "@classLabel false"), "has no labels"),
        (ts("(0,1),(1,2),(9,3):a", STAMPS), "do not rise evenly"),
        (ts("(0,1),(1,2):(1,1),(2,2):a", STAMPS), "different time stamps"),
    ],
)
def test_a_bad_ts_file_names_its_cause(load_pair, text, message):
    with pytest.raises(ValueError, match=message):
        load_pair(text, suffix=".ts")


@pytest.mark.parametrize("suffix", [".ts", ".arff"])
@pytest.mark.parametrize("name", ["GunPoint", "BasicMotions"])
def test_the_archives_own_files_agree_with_aeon(tmp_path, name, suffix):
    import aeon.datasets

    source = Path(aeon.datasets.__file__).parent / "data" / name / f"{name}_TRAIN{suffix}"
    for half in ("TRAIN", "TEST"):
        shutil.copy(source, tmp_path / f"Set_{half}{suffix}")
    data = xai.load(tmp_path / f"Set_TRAIN{suffix}")
    read = aeon.datasets.load_from_ts_file if suffix == ".ts" else aeon.datasets.load_from_arff_file
    x, y = read(str(source))
    assert_array_equal(data.x_train, x.astype(np.float32))
    assert [data.class_names[k].lower() for k in data.y_train] == [label.lower() for label in y]


def arff(attributes, rows):
    declared = "".join(f"@ATTRIBUTE {attribute}\n" for attribute in attributes)
    return f"% about\n@relation r\n{declared}@data\n{rows}\n"


@pytest.mark.parametrize(
    "text",
    [
        arff(["a numeric", "b real", "c {x,'y, z'}"], "1,2,'y, z'\n0,4,x"),
        arff(["c {x,'y, z'}", "a numeric", "b real"], "'y, z', 1, 2 % a remark\nx, 0, 4"),
        arff(["'a 1' integer", 'Class { x, "y, z" }', "b real"], '1,"y, z",2\n%\n0,x,4'),
        arff(["a numeric", "b real", "c {x,'y, z'}"], "{0 1, 1 2, 2 'y, z'}\n{1 4}"),
    ],
)
def test_arff_series_wherever_their_class_is(load_pair, text):
    data = load_pair(text, suffix=".arff")
    assert data.x_test[:, 0].tolist() == [[1, 2], [0, 4]]
    assert [data.class_names[k] for k in data.y_test] == ["y, z", "x"]


def test_an_arff_table_keeps_its_declared_types(load_text):
    rows = "1,1,p\n?,2,q\n3,2,p\n4,1,q\n5,1,p\n6,?,q"
    data = load_text(arff(["n real", "code {1,2}", "c {p,q}"], rows), name="a.arff")
    own = data.table.train.combine_first(data.table.test)
    assert_array_equal(own.n, [1, np.nan, 3, 4, 5, 6])
    assert own.code.fillna("gap").tolist() == ["1", "2", "2", "1", "1", "gap"]
    assert data.class_names == ["p", "q"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (arff(["a real", "c {x,y}"], "1,x\n2,z"), "line 7.*'z' is not among"),
        (arff(["a real", "c {x,y}"], "1,x\n2"), "line 7: 1 values for 2"),
        (arff(["a real", "c {x,y}"], "1,x,{5}"), "weight"),
        (arff(["a real", "c {x,y}"], "1,x\n2,?"), "without a label"),
        (arff(["a real", "c {x,y}", "b real"], "1,x,2"), "--label c"),
    ],
)
def test_a_bad_arff_file_names_its_cause(load_pair, text, message):
    with pytest.raises(ValueError, match=message):
        load_pair(text, suffix=".arff")


def test_a_header_of_times_is_no_series(load_pair):
    assert load_pair("class,0.0,0.5\nup,1,2\ndown,3,4\n").class_names == ["down", "up"]
