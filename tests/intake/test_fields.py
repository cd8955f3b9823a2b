import pytest
from hypothesis import given, strategies

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.intake import options_from_fields, options_to_fields


def test_fields_are_read_as_forms_send_them():
    fields = [("repro-after", " aot "), ("repro_level", "2"), ("explain", "off"), ("budget", ""), ("log", "a\r\n b")]
    options = options_from_fields([*fields, ("env", "A=1=2"), ("env", "B=\r\nC=x y\r\n")])
    env = {"A": "1=2", "B": "", "C": "x y"}
    assert options == JobOptions(repro_after="aot", repro_level=2, explain=False, log="a\n b", env=env)
    assert "budget" not in options.model_fields_set


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ('A="x"', {"A": "x"}),
        ("A=1 B=2", {"A": "1", "B": "2"}),
        (""" export A='x y'  B="say \\"C=3\\"" C= D='' """, {"A": "x y", "B": 'say "C=3"', "C": "", "D": ""}),
        ("# why\nA = 1\nB = 'two'", {"A": "1", "B": "two"}),
        ('A={"a":1} B=C:\\data', {"A": '{"a":1}', "B": "C:\\data"}),
        ('A={"a": "it\'s"}', {"A": '{"a": "it\'s"}'}),
        ("A=1 \r\nB='2 '\t\nC=3 ", {"A": "1", "B": "2 ", "C": "3"}),
        ("A= x ", {"A": " x "}),
        ("FLAGS=--a=1 --b=2", {"FLAGS": "--a=1 --b=2"}),
    ],
)
def test_variables_are_read_as_they_were_meant(typed, meant):
    assert options_from_fields([("env", typed)]).env == meant


@given(strategies.text("AB= \t\r'\"\\#,é"))
def test_any_value_of_a_variable_survives_the_trip_through_fields(value):
    assert options_from_fields(options_to_fields(JobOptions(env={"A": value}))).env == {"A": value}


def test_options_survive_the_trip_through_fields():
    options = JobOptions(args="--name 'a b'", env={"A": " é "}, explain=False, budget=1.5, note="one\n\ntwo\n")
    assert options_from_fields(options_to_fields(options)) == options
    assert options_to_fields(JobOptions()) == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([("budgit", "1")], "no option 'budgit'. Did you mean budget"),
        ([("symptom", "wrong")], "symptom cannot be 'wrong'.*'accuracy'"),
        ([("repro_level", "5"), ("budget", "10m")], "repro_level cannot be '5'.*budget cannot be '10m'"),
        ([("budget", "nan")], "budget cannot be 'nan'"),
        ([("patience", "0")], "greater than 0"),
        ([("route", "graph"), ("repro_after", "aot")], "repro_after picks the torch route.*route=graph"),
        ([("route", "graph"), ("route", "source")], "given twice"),
        ([("args", "--name 'a")], "unbalanced quote"),
        ([("title", "a\0b")], "title holds a NUL byte"),
        ([("note", "\udcff")], "note"),
        ([("title", "x" * 201)], "at most 200"),
        ([("env", "DEBUG")], "'DEBUG' has no value.*NAME=value"),
        ([("env", 'A="x')], "not clear where the values end"),
        ([("env", "A=1, B=2")], "not clear where the values end"),
        ([("env", "A=x y B=2")], "not clear where the values end"),
        ([("env", "A B=1")], "'A B' is not a variable's name"),
        ([("env", "A=\0")], "'A' holds a NUL byte"),
    ],
)
def test_a_bad_option_is_refused_by_name(fields, message):
    with pytest.raises(BadInputError, match=message):
        options_from_fields(fields)
