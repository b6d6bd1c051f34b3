from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockcvx.errors import InputError
from blockcvx.io import parse_blocks, read_support, read_theta, read_weights, write_table


@pytest.fixture
def file(tmp_path):
    return tmp_path / "table.csv"


@given(st.lists(st.integers(1, 9), min_size=1), st.sampled_from([",", ", ", " ", ";"]))
def test_sizes_become_labels(sizes, separator):
    labels = parse_blocks(separator.join(map(str, sizes)), sum(sizes))
    assert labels == [block for block, size in enumerate(sizes) for _ in range(size)]
    assert list(Counter(parse_blocks(str(sizes[0]), 3 * sizes[0])).values()) == [sizes[0]] * 3


@pytest.mark.parametrize("spec", ["", "0", "-2", "2.5", "2,,4", "4", "2,3", "9" * 5000, "x", "\0"])
def test_bad_specifications_are_refused(spec):
    with pytest.raises(InputError):
        parse_blocks(spec, 6)


@settings(max_examples=500)
@given(st.text("0123 ,;-.[]²٣") | st.text(st.characters(exclude_characters="/")), st.integers(1, 6))
def test_any_specification_gives_labels_or_an_input_error(spec, size):
    try:
        labels = parse_blocks(spec, size)
    except InputError:
        return
    assert len(labels) == size
    assert labels == sorted(labels)


@pytest.mark.parametrize(
    "content",
    [
        "name,group\nc,01\nb,NA\na,01\n",
        "a,01\nb,NA\nc,01",
        "My groups\n\nGroup;Name\n01;A\nNA;B\n01;C\n;\n",
        "marker chromosome\nb NA\na 01\nc 01\n",
        '"","name","group"\n"1","a","01"\n"2","b","NA"\n"3","c","01"\n',
        '"name" "group"\n"1" "a" "01"\n"2" "b" "NA"\n"3" "c" "01"\n',
    ],
)
def test_groups_are_matched_by_name(file, content):
    file.write_text(content)
    assert parse_blocks(file, 3, ["a", "b", "c"]) == ["01", "NA", "01"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,g\nb,G\nc,h", "almost alike"),
        ("a,g\nb,g\nd,h\n", "lacks 'c'"),
        ("a,g\nb,g\nc,h\na,h\n", "once"),
        ("a,g\nb,\nc,h", "line 2"),
    ],
)
def test_faulty_groups_are_refused(file, content, cause):
    file.write_text(content)
    with pytest.raises(InputError, match=cause):
        parse_blocks(file, 3, ["a", "b", "c"])


def test_groups_of_unnamed_columns_go_by_number_or_order(file):
    file.write_text("name,group\n3,h\n1,g\n2,g\n")
    assert parse_blocks(file, 3) == ["g", "g", "h"]
    file.write_text("name,group\nc,h\na,g\nb,g\n")
    assert parse_blocks(file, 3) == ["h", "g", "g"]


@pytest.mark.parametrize(
    "content",
    [
        "0,1\n1,1\n0,0\n",
        "0,1\n0,1\n1,1\n0,0\n",
        ",0,1\n0,0,1\n1,1,1\n2,0,0\n",
        ",v,u\nc,FALSE,FALSE\na,TRUE,FALSE\nb,TRUE,TRUE\n",
    ],
)
def test_supports(file, content):
    file.write_text(content)
    support = read_support(file, (3, 2), ["a", "b", "c"], ["u", "v"]).values
    assert support.dtype == bool
    assert support.tolist() == [[False, True], [True, True], [False, False]]


def test_weights_may_be_infinite_and_not_negative(file):
    file.write_text("0,inf,2.5\n")
    assert read_weights(file, (3, 1)).values.tolist() == [[0], [np.inf], [2.5]]
    with pytest.raises(InputError, match="column 1 is inf: give 0 or 1"):
        read_support(file, (3, 1))
    with pytest.raises(InputError, match="give a table of 4 × 1"):
        read_weights(file, (4, 1))
    file.write_text("1\n-1\n")
    with pytest.raises(InputError, match=r"row 2 .* is -1"):
        read_weights(file, (2, 1))


def test_an_audited_theta_keeps_its_faults(file):
    write_table(file, [[6, 5, 4], [3, np.nan, 1]], ["v", "u"], ["c", "b", "a"])
    arguments = file, (3, 2), ["a", "b", "c"], ["u", "v"]
    theta = read_theta(*arguments, for_audit=True).values
    np.testing.assert_array_equal(theta, [[1, np.nan, 3], [4, 5, 6]])
    with pytest.raises(InputError, match="give a table of 3 × 2"):
        read_theta(*arguments)


@settings(max_examples=300)
@given(st.integers(1, 7), st.integers(1, 4), st.booleans(), st.data())
def test_unnamed_theta_round_trips(file, p, r, whole, data):
    entries = st.lists(st.sampled_from([0, 0, 1, 2, 3, -999, 0.1]), min_size=p * r, max_size=p * r)
    theta = np.reshape(data.draw(entries), (p, r)).astype(int if whole else float)
    write_table(file, theta)
    np.testing.assert_array_equal(read_theta(file, (p, r)).values, theta)
