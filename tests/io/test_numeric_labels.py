"""Labels that look like numbers, or like a missing value, are never merged or dropped unasked."""

import pytest

from blockcvx.errors import InputError
from blockcvx.io import ReadOptions, load_data


def load(tmp_path, labels, task="site", separator=",", **options):
    lines = [f"{label}{separator}{k % 3}{separator}{k * k}" for k, label in enumerate(labels * 2)]
    file = tmp_path / "t.csv"
    file.write_text("\n".join([separator.join(["site", "x", "y"]), *lines]))
    data = load_data(file, targets=["y"], task=task, options=ReadOptions(**options))
    return data.task.decoded[: len(labels), 0].tolist()


@pytest.mark.parametrize("labels", [["1.1", "1.10", "2.1"], ["01", "1", "2"], ["1E2", "10E1", "3"]])
def test_two_spellings_of_one_number(tmp_path, labels):
    with pytest.raises(InputError, match="are one number"):
        load(tmp_path, labels)
    assert load(tmp_path, labels, trust_values=True) == labels


def test_the_same_with_decimal_commas(tmp_path):
    with pytest.raises(InputError, match="are one number"):
        load(tmp_path, ["1,1", "1,10", "2,1"], separator=";", decimal=",")


def test_fractions_that_are_chosen_by_position(tmp_path):
    with pytest.raises(InputError, match="by its name"):
        load(tmp_path, ["1.1", "1.10", "2.1"], task=1)


def test_na_among_regions(tmp_path):
    with pytest.raises(InputError, match=r"'NA'.*may be a label"):
        load(tmp_path, ["EU", "NA", "SA"])
    assert load(tmp_path, ["EU", "NA", "SA"], trust_values=True) == ["EU", "NA", "SA"]
