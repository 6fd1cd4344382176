"""From a file's bytes to the table that a network is trained on."""

import gzip
import unicodedata
from pathlib import Path

import pytest

from skclue._command import main
from skclue._command._data import read_data
from skclue._command._options import parse_options

CSV = "sex,pool,fee\nm,None,1.5\nf,Café,2\n"
CLEAN = {"pool": ["None", "Café"], "sex": ["m", "f"], "fee": [1.5, 2]}


def data_of(text, *flags, encoding="utf-8", name="in.csv"):
    Path(name).write_bytes(text.encode(encoding))
    return read_data(parse_options([name, "fee", *flags]))


def read(*arguments, **keywords):
    data = data_of(*arguments, **keywords)
    table = data.X.assign(fee=data.y).astype(object)
    return table.where(table.notna(), None).to_dict("list")


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.replace(",", "|"),
        CSV.replace(",", ", "),
        CSV.replace(",", " ,"),
        CSV.replace("\n", ",\n"),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\n  \n,,\n"),
        CSV.replace("fee", "FEE"),
        CSV.replace("Café", "Café\xa0"),
        unicodedata.normalize("NFD", CSV),
        f"\n{CSV}",
        "sex,pool,fee\nm,None,1.5,\nf,Café,2,\n",
        '"sex", "pool", "fee"\n"m", "None", "1.5"\n"f", "Café", "2"',
        "fee,pool,sex\n15e-1,None,m\n2.0,Café,f\n",
    ],
)
def test_a_spelling_reads_as_the_clean_file(text):
    assert list(read(text).items()) == list(CLEAN.items())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["Café", "€", "½", "§$%^&*"])
def test_the_encoding_is_detected(encoding, word, capsys):
    text = CSV.replace(",", "\t").replace("Café", word)
    assert read(text, encoding=encoding, name="in.tsv")["pool"] == ["None", word]
    assert ("--encoding" in capsys.readouterr().err) == (encoding == "cp1252")


def test_flags_settle_what_is_not_detected():
    polish = CSV.replace("Café", "Łódź")
    assert read(polish, "--encoding", "cp1250", encoding="cp1250")["pool"][1] == "Łódź"
    assert read(CSV, "--encoding", "utf-8", encoding="utf-8-sig") == CLEAN
    for written, flag in [("\t", r"\t"), ("::", "::"), ("   ", r"\s+")]:
        assert read(CSV.replace(",", written), "--sep", flag) == CLEAN
    assert read(f"{CSV}All,,3.5\n", "--skipfooter", "1") == CLEAN


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (",sex,pool,fee\n0,m,None,1.5\n1,f,Café,2\n", ["--index-col", "0"]),
        ("sex,pool,fee\n0,m,None,1.5\n1,f,Café,2\n", ["--index-col", "0"]),
        (f"Fees\n{CSV}", ["--skiprows", "1"]),
        (f"Fees,,\n{CSV}", ["--skiprows", "1"]),
    ],
)
def test_another_layout_names_its_flag(text, flags):
    assert read(text, *flags) == CLEAN
    with pytest.raises(ValueError, match=flags[0]):
        read(text)


def test_a_comma_in_a_name_is_no_separator():
    assert read("rent, net;fee\n1,5;2\n") == {"rent, net": [1.5], "fee": [2]}


def test_a_compressed_file():
    Path("in.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    assert read_data(parse_options(["in.csv.gz", "fee"])).y.tolist() == [1.5, 2]


def test_a_name_in_another_case_must_be_the_only_one():
    assert list(read(CSV, "--drop", "SEX")) == ["pool", "fee"]
    assert read("Fee,fee\n1,2\n") == {"Fee": [1], "fee": [2]}
    with pytest.raises(ValueError, match="no column 'fee'"):
        read("Fee,FEE\n1,2\n")


@pytest.mark.parametrize(
    ("text", "flags", "rents"),
    [
        ("rent;fee\n950;1,5\n1.200;2\n", [], [950, 1200]),
        ("rent;fee\n950;1.5\n1.200;2\n", [], [950, 1.2]),
        ("rent;fee\n0.950;1\n1.200;2\n", [], [0.95, 1.2]),
        ("rent,fee\n950,1\n1.200,2\n", [], [950, 1.2]),
        ('rent,fee\n950,1\n"1,200.5",2\n', [], [950, 1200.5]),
        ("rent;fee\n950;1\n1\xa0200,5;2\n", [], [950, 1200.5]),
        ("rent;fee\n950;1\n1.200;2\n", ["--decimal", ","], [950, 1200]),
        ("rent;fee\n950;1\n1.200;2\n", ["--decimal", "."], [950, 1.2]),
        ("rent;fee\n950;1\n1.200;2\n", ["--thousands", "."], [950, 1200]),
        ("rent;fee\n950;1\n1,20,000;2\n", ["--thousands", ","], [950, 120_000]),
        ("rent;fee\n950;1\n1.2.3;2\n", [], ["950", "1.2.3"]),
        ("rent,fee\n01234,1\n1234,2\n", ["--categorical", "rent"], ["01234", "1234"]),
        ("rent,fee\nTRUE,1\nfalse,2\n,3\n", [], [True, False, None]),
    ],
)
def test_numbers_are_read_as_the_file_writes_them(text, flags, rents):
    assert read(text, *flags)["rent"] == rents


def test_a_number_that_may_be_either_stops_the_command():
    with pytest.raises(
        ValueError, match=r"'1.200' on line 3, .* 1.2 or 1200.*--decimal"
    ):
        read("rent;fee\n950;1\n1.200;2\n")


@pytest.mark.parametrize(
    ("other", "n", "flags", "expected"),
    [
        ("EU", "1", [], "NA"),
        ("male", "NA", [], None),
        ("male", "1", ["--na-values", "NA"], None),
        ("EU", "NA", ["--na-values"], "NA"),
    ],
)
def test_na_is_a_region_or_a_gap(other, n, flags, expected):
    found = read(f"a,n,fee\n{other},2,1\nNA,{n},2\n", *flags)
    assert (found["a"], found["n"]) == ([other, expected], [2, 1 if n == "1" else None])


@pytest.mark.parametrize(("other", "n"), [("Europe", "1"), ("EU", "NA")])
def test_na_that_may_be_either_is_kept_and_named(other, n):
    with pytest.warns(UserWarning, match="'a' has 'NA' on line 3.*--na-values NA"):
        assert read(f"a,n,fee\n{other},2,1\nNA,{n},2\n")["a"] == [other, "NA"]


def test_row_labels_stay_text():
    data = data_of("id,a,fee\n007,1,2\n7,3,4\n", "--index-col", "0")
    assert (data.X.index.tolist(), list(data.X)) == (["007", "7"], ["a"])


def test_groups_are_no_input():
    data = data_of("id,a,fee\n007,1,2\n7,3,4\n", "--groups", "ID")
    assert (data.groups.tolist(), list(data.X)) == (["007", "7"], ["a"])


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("fee,a,fee\n1,2,3\n", [], "'fee' twice"),
        (CSV, ["--encoding", "nonesuch"], "--encoding"),
        (CSV, ["--index-col", "9"], "--index-col 9"),
        ("", [], "No columns"),
        ("a,fee\n", [], "no rows"),
        ('a,fee\n1,2\n"x,3\n4,5\n', [], "quotes on line 3"),
        (
            'T\na,fee\n\n"x\ny",1\nz, \n',
            ["--skiprows", "1"],
            "'fee' is missing.*line 6",
        ),
        ("a,fee\n" + "x,1.5\n" * 20 + "All,30\n", [], "line 22 is the total"),
        ("a,fee\n1,yes\n2,no\n3,NA\n", [], "line 4.*--na-values"),
    ],
)
def test_an_error_is_one_line(text, flags, message):
    Path("in.csv").write_text(text, "utf-8")
    with pytest.raises(SystemExit, match=f"^error: .*{message}") as caught:
        main(["in.csv", "fee", *flags])
    assert "\n" not in caught.value.code
