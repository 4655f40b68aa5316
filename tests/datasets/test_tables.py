"""Tables as people save them, and DataFrames with text."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import xai_utils as xai


def whole(data):
    arrays = data.x_train, data.y_train, data.x_test, data.y_test
    return [a.tolist() for a in arrays], data.class_names, data.feature_names


def test_a_name_that_a_script_saved_as_a_formula_stays_a_name(frame, tmp_path):
    frame.rename(columns={"weight": "=1+1"}).to_excel(tmp_path / "a.xlsx", startrow=2)
    assert xai.load(tmp_path / "a.xlsx", "Outcome").table.names == ["=1+1", "town"]


def test_categories_gaps_and_identifiers(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    data = xai.load(tmp_path / "a.csv", "Outcome")
    assert (data.table.names, data.table.units.tolist()) == (["weight", "town"], [0, 1, 1, 1])
    train, test = (frame.loc[part.index - 2] for part in (data.table.train, data.table.test))
    np.testing.assert_allclose(data.x_test[:, 0], test.weight.fillna(train.weight.median()), 1e-6)
    np.testing.assert_array_equal(data.x_train[:, 1:], pd.get_dummies(train.town))
    assert [data.class_names[k] for k in data.y_test] == test.Outcome.tolist()
    notes = " ".join(data.table.on_columns)
    assert "identifiers or free text: Order ID" in notes
    assert "training median: weight (2)" in notes


@pytest.mark.parametrize(
    "text",
    [
        lambda f: f.to_csv(index=False, sep=";", decimal=","),
        lambda f: f.to_csv(index=False, sep="\t", na_rep="N/A"),
        lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
        lambda f: f.to_csv(index=False).replace("\n", "\n\n,,,\n"),
        lambda f: "Deliveries, 2026\n\n" + f.to_csv(index=False),
        lambda f: f.rename(columns={"Outcome": " OUTCOME"}).to_csv(),
        lambda f: "sep=|\n" + f.to_csv(index=False, sep="|", quoting=csv.QUOTE_ALL),
        lambda f: f.to_csv(index=False, sep=" ", na_rep="?"),
        lambda f: f.to_csv(index=False) + "Total,12.5,,\nSource: our own records\n",
        lambda f: f[:30].to_csv(index=False) + f[30:].to_csv(index=False),
        lambda f: "# by me, outcome, of May\n" + f.to_csv(index=False),
        lambda f: f.to_csv(sep=" ", index_label=False, na_rep="NA"),
        lambda f: f.to_csv(index=False).replace("\n", "\n,kg/m2,Where?,Was it?\n", 1),
        lambda f: f.to_csv(index=False).replace("\n", "\nA,B,C,D\n{a},{b},{c},{d}\n", 1),
        None,
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(frame, tmp_path, text):
    frame.to_csv(tmp_path / "clean.csv", index=False)
    path = tmp_path / ("saved.csv" if text else "saved.xlsx")
    if text:
        path.write_bytes(text(frame).encode())
    else:
        frame.to_excel(path, index=False, startrow=2)
    assert whole(xai.load(path, "Outcome")) == whole(xai.load(tmp_path / "clean.csv", "Outcome"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(Outcome="late"), "one class only"),
        (lambda f: f.assign(Outcome=np.arange(60) * 7), "classes or a measurement"),
        (
            lambda f: f.assign(weight=f.weight.fillna(np.inf)),
            "line 5, column 'weight'.*not a finite",
        ),
        (lambda f: f.assign(weight="1,234"), "decimal comma or a thousands separator"),
        (
            lambda f: f.assign(weight=f.weight.astype(object).fillna("heavy")),
            "'heavy' is not a number",
        ),
        (lambda f: f.rename(columns={"Outcome": "Outcomes"}), "Did you mean 'Outcomes'"),
        (lambda f: f.rename(columns={"town": "weight"}), "two columns named"),
        (lambda f: f[:0], "no rows"),
        (lambda f: f[:2].reindex(columns=[*f, *range(5000)]), "the limit is 4096"),
    ],
)
def test_a_bad_table_names_its_cause(frame, tmp_path, change, message):
    change(frame).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match=message):
        xai.load(tmp_path / "a.csv", "Outcome")


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_a_pipeline_over_text_columns_works_as_it_is(frame, dtype):
    x = frame[["town", "weight"]].fillna(0).astype({"town": dtype})
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression()).fit(x, frame.Outcome)
    why = xai.explain(model, x, "occlusion", baseline="median", background=x, target=1)
    typical = [x.assign(town=x.town.mode()[0]), x.assign(weight=x.weight.median())]
    drops = [model.predict_proba(x)[:, 1] - model.predict_proba(t)[:, 1] for t in typical]
    np.testing.assert_allclose(why.to_frame()[["town", "weight"]].T, drops, atol=1e-9)
    ranking = xai.compare(model, x[:12], ["shapley", "lime", "lime_tabular"], background=x)
    assert ranking.explanations["shapley"].names == ["town", "weight"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encodings_and_gzip(frame, load_text, encoding):
    text = frame.to_csv(index=False)
    packed = gzip.compress(text.encode(encoding))
    assert whole(load_text(packed, "Outcome", "a.csv.gz")) == whole(load_text(text, "Outcome"))


def test_another_encoding_is_named(frame, load_text):
    raw = frame.replace({"Genève": "Москва"}).to_csv().encode("cp1251")
    assert "--encoding" in " ".join(load_text(raw, "Outcome").table.on_rows)
    assert "town = москва" in load_text(raw, "Outcome", encoding="cp1251").feature_names


def test_the_split_does_not_change(load_columns):
    """Stored audits name their cases by line."""
    lines = load_columns({}).table.test.index.tolist()
    assert lines == [4, 6, 9, 13, 24, 28, 30, 35, 36, 37, 42, 43, 45, 51, 60, 61]


WORDS = ["red", "dark blue", "a,b", "c;d", 'say "hi"', "two\nlines", "Ünï", "x|y", "t\tab", "'q"]
CELLS = [
    st.integers(-(2**62), 2**62),
    st.integers(0, 5),
    st.integers(-(10**8), 10**8).map(lambda cents: cents / 100) | st.just(np.nan),
    st.sampled_from([*WORDS, None]),
    st.booleans(),
]
CLASSES = [WORDS, [0, 1, 2], [True, False], ["+", "-"], ["NA", "EU"], ["y", "n"], ["label", "b"]]


@st.composite
def tables(draw):
    classes = draw(st.sampled_from(CLASSES))
    rows = 2 * len(classes) + draw(st.integers(0, 6))
    columns = {"step": np.arange(rows) ** 2 + 0.25, "label": np.resize(classes, rows)}
    for name in draw(st.lists(st.sampled_from(WORDS), max_size=3, unique=True)):
        cells = draw(st.sampled_from(CELLS))
        # A header with two names that are also values of their columns is rightly in doubt.
        columns[f"{name} 2"] = draw(st.lists(cells, min_size=rows, max_size=rows))
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


TEXT_FORMS = st.fixed_dictionaries(
    {
        "sep": st.sampled_from(",;\t|"),
        "decimal": st.sampled_from(".,"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
    }
)


@given(tables(), st.sampled_from(["xlsx", "parquet"]) | TEXT_FORMS, st.booleans())
def test_any_table_that_pandas_writes_has_all_its_rows(tmp_path_factory, table, form, index):
    path = tmp_path_factory.mktemp("table") / f"a.{form if isinstance(form, str) else 'csv'}"
    if form == "xlsx":
        table.to_excel(path, index=index)
    elif form == "parquet":
        table.to_parquet(path, index=index)
    else:
        table.to_csv(path, index=index, **form)
    data = xai.load(path, "label")
    steps = np.concatenate([data.table.train.step, data.table.test.step])
    labels = np.array(data.class_names)[np.concatenate([data.y_train, data.y_test])]
    assert sorted(steps) == table.step.tolist()
    assert labels[steps.argsort()].tolist() == [" ".join(str(y).split()) for y in table.label]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_the_frames_are_those_that_pandas_reads(frame, tmp_path, suffix):
    frame["count"] = np.arange(60) % 7
    frame["member"] = frame["count"] > 2
    frame["region"] = np.resize(["NA", "EU", "?", None], 60)
    frame["day"] = pd.date_range("2024-01-01", periods=60, unit="us")
    if suffix != "xlsx":  # a sheet has no such integers
        frame["serial"] = 2**60 + frame["count"]
    if suffix == "parquet":
        frame["town"] = frame["town"].astype("category")
    path = tmp_path / f"a.{suffix}"
    form = "excel" if suffix == "xlsx" else suffix
    getattr(frame, f"to_{form}")(path, index=False)
    table = xai.load(path, "Outcome").table
    ours = pd.concat([table.train, table.test]).sort_index().reset_index(drop=True)
    pd.testing.assert_frame_equal(ours, getattr(pd, f"read_{form}")(path).drop(columns="Outcome"))


def test_a_class_with_the_labels_name_does_not_move_the_header(load_text):
    table = pd.DataFrame({"age": np.arange(20) ** 2, "left": ["stayed"] * 10 + ["left"] * 10})
    data = load_text(table.to_csv(), "left")
    assert (len(data.y_train) + len(data.y_test), data.table.names) == (20, ["age"])


@pytest.mark.parametrize(
    "text", ["3,1.5,n\n4,2.5,y\n" * 2, "3,1.5,y\n4,2.5,n\n5,2,y\n6,3,n\n", "p,q,n\nr,s,y\n" * 2]
)
def test_a_case_is_not_taken_for_the_header(load_text, text):
    with pytest.raises(ValueError, match=r"looks like a case.*--header 0"):
        load_text(text * 2)
    assert len(load_text(text * 2, "3", header=0).y_train) == 6


def test_the_header_and_the_separator_can_be_named(load_text):
    data = load_text("v:1\nx:label\n" + "1:a\n2:b\n" * 4, separator=":", header=2)
    assert (data.feature_names, len(data.y_train)) == (["x"], 6)
    assert "Lines above the header, left out: 1 (the first is line 1)." in data.table.on_rows


def test_a_quote_that_never_closes_swallows_no_row(load_text):
    data = load_text("size\tlabel\n" + '"wide\ta\n12"x\tb\n' * 8, name="a.tsv")
    assert (data.feature_names, len(data.y_train)) == (['size = "wide', 'size = 12"x'], 12)


def test_a_row_with_its_label_alone_is_a_case_and_a_footnote_is_not(load_text):
    data = load_text("label,p,q\n" + "a,,\nb,1,2\na,3,4\nb,5,6\n" * 2 + "Source: us,,\n")
    assert (len(data.y_train) + len(data.y_test), data.class_names) == (8, ["a", "b"])
    assert "Rows left out, as they have no label: 1 (the first is line 10)." in data.table.on_rows


def test_a_last_row_of_means(load_text):
    rows = "name,p,label\n" + "".join(f"n{row},{row},{row % 2}\n" for row in range(20))
    data = load_text(rows + "Average,9.5,0.5\n")
    assert data.class_names == ["0", "1"]
    assert "Rows of totals or averages, left out: 1 (the first is line 22)." in data.table.on_rows
    with pytest.raises(ValueError, match=r"line 22: the row holds the means.*--footer 1"):
        load_text(rows + "Moyenne,9.5,0.5\n")
    assert whole(load_text(rows + "Moyenne,9.5,0.5\n", footer=1)) == whole(data)
    with pytest.raises(ValueError, match="'Total' has a label like any other"):
        load_text(rows + "Total,3,1\n")
    kept = load_text(rows + "Total,3,1\n", footer=0)
    assert len(kept.y_train) + len(kept.y_test) == 21


def test_a_short_row_is_an_error(load_text):
    with pytest.raises(ValueError, match="line 3: 2 cells under a header of 3"):
        load_text("p,q,label\n1,2,a\n3,b\n")


def test_sheets_and_their_errors(frame, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame[:20].to_excel(book, sheet_name="May", index=False)
        frame.to_excel(book, sheet_name="June", index=False, na_rep="#N/A")
    with pytest.raises(ValueError, match=r"'May' and 'June'.*--sheet May"):
        xai.load(tmp_path / "a.xlsx", "Outcome")
    june = xai.load(tmp_path / "a.xlsx", "Outcome", sheet="June")
    assert "Gaps filled with the training median: weight (2)." in june.table.on_columns


def test_a_sheets_numbers_are_in_no_doubt(tmp_path):
    pd.DataFrame({"x": [1.125, 2] * 4, "y": list("aabb") * 2}).to_excel(tmp_path / "a.xlsx")
    assert set(xai.load(tmp_path / "a.xlsx").x_train.flat) == {1.125, 2}


@pytest.mark.parametrize("order", [["kids", "age", "label"], ["label", "kids", "age"]])
def test_a_pair_of_tables_has_its_own_test_rows(load_pair, order):
    train = pd.DataFrame({"kids": [0, 1, 2], "age": [30, 50, 70], "label": [1, 0, 1]})
    test = pd.DataFrame({"age": [np.nan, 9], "kids": [4, 5], "label": [1, 1]})
    data = load_pair(train[order].to_csv(index=False), test.to_csv(index=False), ".csv")
    assert (data.kind, data.y_train.tolist(), data.y_test.tolist()) == ("table", [1, 0, 1], [1, 1])
    assert data.x_test.tolist() == [[4, 50], [5, 9]]
    assert data.table.on_rows == ["The test cases are the rows of Set_TEST.csv."]


def test_a_test_file_that_does_not_fit(load_pair):
    train = "p,q,label\n" + "1,2,a\n3,4,b\n" * 4
    unlabelled = load_pair(train, "p,q\n1,2\n", ".csv")
    assert "Set_TEST.csv was not used, as it has no column 'label'." in unlabelled.table.on_rows
    with pytest.raises(ValueError, match="has the column 'q'"):
        load_pair(train, "p,label\n1,a\n", ".csv")
    with pytest.raises(ValueError, match=r"Set_TEST\.csv, line 2, column 'q'"):
        load_pair(train, "p,q,label\n1,inf,a\n", ".csv")


def test_a_header_under_a_long_preamble(load_text):
    text = "a remark on it\n" * 80 + "x;label\n" + "1;a\n2;b\n" * 4
    assert load_text(text, header=81).feature_names == ["x"]


def sales(towns=("Oslo", "Rome")):
    """A header, and 12 lines for each town. Their areas sum to 506 and 3818."""
    lines = [f"{towns[row // 12]},{row * row},{row}.25\n" for row in range(24)]
    return "town,area,label\n", "".join(lines[:12]), "".join(lines[12:])


@pytest.mark.parametrize(
    ("form", "count"),
    [
        ("{}{}{}Total,4324,282\nMin,0,0.25\nMax,529,23.25\n", 3),
        ("{}{}{}Mean,180.2,11.75\nSD,168.4,7.07\n", 2),
        ("{}Total,4324,282\n{}{}", 1),
        ("{}{}Oslo Total,506,69\n{}Rome Total,3818,213\nGrand Total,4324,282\n", 3),
        ("{}Subtotal,506,5.75\n{}Subtotal,3818,17.75\n{}", 2),
    ],
)
def test_summaries_are_left_out_wherever_they_stand(load_text, form, count):
    data = load_text(form.format(*sales()))
    assert whole(data) == whole(load_text("".join(sales())))
    assert f"Rows of totals or averages, left out: {count} " in data.table.on_rows[1]


@pytest.mark.parametrize(
    ("form", "way_out"),
    [
        ("{}{}{},,282\n", "--footer 1"),
        ("{}{}{}Summe,4324,282\nMittel,180.2,11.75\n", "--footer 2"),
        ("{}Summe,4324,282\n{}{}", "Delete it"),
    ],
)
def test_sums_under_another_name_are_in_doubt(load_text, form, way_out):
    with pytest.raises(ValueError, match=f"holds the sums.*{way_out}.*--footer 0"):
        load_text(form.format(*sales()))


@pytest.mark.parametrize("name", ["Max", "SD", "Total Wine", "total loss"])
def test_cases_that_are_named_like_summaries(load_text, name):
    header, first, second = sales()
    case = f"{name},900,3.25\n"
    for text in (header + first + second + case, header + case + first + second):
        data = load_text(text)
        assert len(data.y_train) + len(data.y_test) == 25
    common = load_text("".join(sales([name, "Rome"])))
    assert len(common.y_train) + len(common.y_test) == 24


def test_a_first_case_with_words_is_no_header(load_text):
    with pytest.raises(ValueError, match="line 2, column 'p': 'unknown'"):
        load_text("p,label\nunknown,a\n" + "".join(f"{n * n},{'ab'[n % 2]}\n" for n in range(20)))


def test_a_header_may_start_like_a_comment(load_text):
    assert load_text("# of kids,y\n" + "1,y\n2,n\n" * 4).feature_names == ["# of kids"]


def test_merged_cells_hold_for_each_row(frame, tmp_path):
    table = frame.sort_values("town").set_index(["town", "Order ID"])
    table.to_excel(tmp_path / "merged.xlsx")
    table.to_excel(tmp_path / "plain.xlsx", merge_cells=False)
    merged, plain = (xai.load(tmp_path / f"{name}.xlsx", "Outcome") for name in ("merged", "plain"))
    assert whole(merged) == whole(plain)


def test_formulas_with_no_saved_value(frame, tmp_path):
    frame.assign(twice=[f"=2*C{row}" for row in range(60)]).to_excel(tmp_path / "a.xlsx")
    notes = " ".join(xai.load(tmp_path / "a.xlsx", "Outcome").table.on_columns)
    assert (
        "formulas with no saved value (open the file in a spreadsheet, and save it): twice" in notes
    )


def test_utf_16_without_its_mark(frame, load_text):
    raw = frame.to_csv().encode("utf-16-le")
    with pytest.raises(ValueError, match="--encoding utf-16-le"):
        load_text(raw, "Outcome")
    assert "town = genève" in load_text(raw, "Outcome", encoding="utf-16-le").feature_names


@pytest.mark.parametrize("names", [("train.csv", "test.csv"), ("g_train.csv", "g_test.csv.gz")])
def test_a_test_file_that_makes_no_pair_is_named(load_text, tmp_path, names):
    (tmp_path / names[1]).touch()
    data = load_text("p,label\n" + "1,a\n2,b\n" * 4, name=names[0])
    assert data.table.on_rows[1].startswith(f"{names[1]} was not used")


def test_test_labels_that_no_training_row_has(load_pair):
    train = "p,q,label\n" + "1,2,a\n3,4,b\n" * 4
    with pytest.raises(ValueError, match=r"Set_TEST.csv has labels .*\['a.', 'b.'\]"):
        load_pair(train, "p,q,label\n1,2,a.\n3,4,b.\n", ".csv")
    notes = load_pair(train, "p,q,label\n1,2,a\n3,4,c\n", ".csv").table.on_rows
    assert "Set_TEST.csv has labels that no training row has: ['c']." in notes
