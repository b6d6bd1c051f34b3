"""Columns of classes and of tasks are read as labels, and never as keys, totals or headers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import blockcvx as bc
from blockcvx.io import ReadOptions, load_data

A = [0.5, 1.25, -2.5, 3.75, 1.5, -0.25]
NAMES = ["ann", "bo", "cy", "di", "ed", "flo"]
PETS = ["cat", "dog", "cat", "eel", "dog", "eel"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("X.csv", a=A)


def write(file, header=True, **columns):
    pd.DataFrame(columns).to_csv(file, index=False, header=header)


def classes_in(text, **options):
    Path("y.csv").write_text(text)
    return load_data("X.csv", "y.csv", classes=True, **options).Y.decoded[:, 0].tolist()


@pytest.mark.parametrize("top", ["", "class\n", "name\n", "notes\n", "Our pets\n\nclass\n"])
@pytest.mark.parametrize(
    "labels",
    [
        PETS,
        ["type 1", "type 2"] * 3,
        ["Iris setosa", "Iris virginica"] * 3,
        ["+", "-"] * 3,
        ["1", "2", "1", "2", "3+", "1"],
        [3, 1, 2, 3, 2, 1],
    ],
)
def test_one_column_with_or_without_a_header(top, labels):
    assert classes_in(top + "".join(f"{label}\n" for label in labels)) == labels


@pytest.mark.parametrize(
    ("top", "row"),
    [
        (",class", "{k},{pet}"),
        (",0", "{k},{pet}"),
        ("id,class", "{k},{pet}"),
        ("class,id", "{pet},{k}"),
        ("who,class", "{name},{pet}"),
        ('"x"', '"{name}" "{pet}"'),
        ("class", " {pet}{spaces}"),
        ("class", '"{spaces}{pet}"'),
    ],
)
def test_labels_beside_row_names_or_spaces(top, row):
    rows = [row.format(k=k, name=NAMES[k], pet=PETS[k], spaces=" " * k) for k in range(6)]
    assert classes_in("\n".join([top, *rows])) == PETS


def test_labels_are_paired_by_name():
    write("X.csv", id=NAMES, a=A)
    write("y.csv", id=NAMES[::-1], pet=PETS[::-1])
    assert load_data("X.csv", "y.csv", classes=True).Y.decoded[:, 0].tolist() == PETS


def test_a_first_label_that_occurs_once_may_be_a_header():
    labels = ["ant", *PETS[1:]]
    with pytest.raises(bc.InputError, match=r"'ant' as a header.*header=False \(in y_options"):
        classes_in("\n".join(labels))
    assert classes_in("\n".join(labels), y_options=ReadOptions(header=False)) == labels


def test_a_title_that_is_a_label_too():
    text = "\n".join(["cat", *PETS])
    with pytest.raises(bc.InputError, match=r"first line as a label.*header=True"):
        classes_in(text)
    assert classes_in(text, y_options=ReadOptions(header=True)) == PETS


def test_labels_that_differ_in_case():
    text = "gene\nAA\nAa\nAA\nAa\nAa\nAA\n"
    with pytest.raises(bc.InputError, match=r"'AA', 'Aa'.*letter case"):
        classes_in(text)
    assert classes_in(text, options=ReadOptions(trust_values=True)) == text.split()[1:]


def test_a_stray_full_stop_makes_no_new_label():
    with pytest.raises(bc.InputError, match=r"'cat', 'cat\.'.*full stop"):
        classes_in("pet\ncat\ndog\ncat.\ncat\ndog\ndog\n")


def test_none_among_words_is_a_label_or_missing_as_the_user_says():
    text = "pain\nmild\nnone\nmild\nbad\nnone\nNA\n"
    with pytest.raises(bc.InputError, match=r"'none' in row 2.*may be a label"):
        classes_in(text, skip_missing=True)
    kept = classes_in(text, skip_missing=True, options=ReadOptions(trust_values=True))
    assert kept == ["mild", "none", "mild", "bad", "none", None]
    skipped = classes_in(text, skip_missing=True, options=ReadOptions(missing=["None"]))
    assert skipped == ["mild", None, "mild", "bad", None, None]


def test_a_numeric_code_does_not_hit_the_numbering_of_labels():
    assert classes_in("\n".join(PETS), options=ReadOptions(missing=[1])) == PETS


def test_text_in_an_array():
    np.save("y.npy", PETS)
    assert load_data("X.csv", "y.npy", classes=True).Y.decoded[:, 0].tolist() == PETS


@pytest.mark.parametrize("file", ["all.csv", "all.parquet", "all.xlsx"])
@pytest.mark.parametrize("tasks", [list("uuuvvv"), [7, 7, 7, 9, 9, 9]])
@pytest.mark.parametrize(("task", "target"), [("subject", "pet"), (1, 3), ("Subject", 3)])
def test_one_table_by_name_or_by_position(file, tasks, task, target):
    frame = pd.DataFrame({"id": NAMES, "subject": tasks, "a": A, "pet": PETS, "b": A[::-1]})
    if file.endswith("xlsx"):
        pytest.importorskip("openpyxl")
    save = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
    save[file.removeprefix("all.")](file, index=False)
    data = load_data(file, targets=[target], classes=True, task=task)
    assert (data.X.columns, data.X.rows) == (("a", "b"), tuple(NAMES))
    assert data.X.values.T.tolist() == [A, A[::-1]]
    assert data.Y.decoded[:, 0].tolist() == PETS
    assert data.task.decoded[:, 0].tolist() == tasks


@pytest.mark.parametrize("task", ["subject", 1])
@pytest.mark.parametrize("tasks", [PETS, [4, 4, 5, 5, 6, 6]])
@pytest.mark.parametrize("holder", ["X.csv", "y.csv"])
def test_the_task_may_be_in_either_file(holder, tasks, task):
    write("y.csv", y=A[::-1])
    write(holder, subject=tasks, **pd.read_csv(holder))
    data = load_data("X.csv", "y.csv", task=task)
    assert (data.X.values.T.tolist(), data.Y.values.T.tolist()) == ([A], [A[::-1]])
    assert data.task.decoded[:, 0].tolist() == tasks


def test_a_task_in_both_files_is_part_of_their_key():
    firms, years = list("uuuvvv"), [2001, 2002, 2003] * 2
    write("X.csv", firm=firms, year=years, a=A)
    write("y.csv", firm=firms[::-1], year=years[::-1], y=[6, 5, 4, 3, 2, 1])
    data = load_data("X.csv", "y.csv", task="firm")
    assert (data.X.columns, data.Y.values[:, 0].tolist()) == (("a",), [1, 2, 3, 4, 5, 6])
    assert data.task.decoded[:, 0].tolist() == firms


def test_tasks_that_disagree_are_refused():
    write("X.csv", firm=list("uuuvvv"), a=A)
    write("y.csv", firm=list("uuvvvv"), y=A[::-1])
    with pytest.raises(bc.InputError, match=r"row 3.*different tasks"):
        load_data("X.csv", "y.csv", task="firm")


def test_a_task_in_a_sparse_matrix():
    sparse.save_npz("X.npz", sparse.csr_array(np.transpose([[0, 0, 0, 1, 1, 1], A])))
    data = load_data("X.npz", "X.csv", task=1)
    assert data.X.values.toarray().T.tolist() == [A]
    assert data.task.decoded[:, 0].tolist() == [0, 0, 0, 1, 1, 1]


def test_skipping_is_for_responses_and_dropping_for_the_rest():
    write("all.csv", t=[*"uuuvv", None], a=[None, *A[1:]], y=[1, None, 3, 4, 5, 6])
    how = {"targets": ["y"], "task": "t", "skip_missing": True}
    with pytest.raises(bc.InputError, match="column 'a' has no value"):
        load_data("all.csv", **how)
    data = load_data("all.csv", drop_missing=True, **how)
    np.testing.assert_array_equal(data.Y.values[:, 0], [np.nan, 3, 4, 5])
    assert data.task.decoded[:, 0].tolist() == list("uuvv")


def test_other_text_is_still_refused():
    write("all.csv", sex=list("mfmfmf"), a=A, pet=PETS)
    with pytest.raises(bc.InputError, match="'sex' holds text"):
        load_data("all.csv", targets=["pet"], classes=True)
