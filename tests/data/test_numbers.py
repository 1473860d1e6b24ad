import pytest

from filmgate.data.numbers import NumberStyle, parse_number, parse_seconds, whole_number


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1234.5", 1234.5),
        ("1234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1 234", 1234),
        ("1,234,567", 1234567),
        ("0,125", 0.125),
        ("12.500", 12.5),
        ("1,5E+03", 1500),
        ("−3", -3),
        ("(3,5)", -3.5),
        ("3-", -3),
        ("１２", 12),  # noqa: RUF001
    ],
)
def test_a_number_as_people_write_it(text, number):
    assert parse_number(text) == number


def test_a_lone_mark_is_what_the_caller_says():
    assert [parse_number(text, "thousands") for text in ("1,234", "1.234")] == [1234, 1234]
    assert [parse_number(text, "decimal") for text in ("1,234", "1.234")] == [1.234, 1.234]
    with pytest.raises(ValueError, match="ambiguous"):
        parse_number("1,234")


def test_ids_and_times_are_such_numbers():
    assert set(map(whole_number, ["1234", "1,234", "1.234", "1234.0", "1234,00", "1.234E+03"])) == {1234}
    assert set(map(whole_number, ["1.5", "-1", "x", "", "nan", "1e12"])) == {None}
    assert set(map(parse_seconds, ["80.125", "80,125", "1:20.125", "0:01:20,125", "8.0125E+01"])) == {80.125}


@pytest.mark.parametrize(("neighbour", "number"), [("2,5", 1.234), ("2.5", 1234)])
def test_the_rest_of_a_column_settles_a_lone_comma(neighbour, number):
    style = NumberStyle(";")
    style.see({"cost": neighbour})
    assert parse_number(style.plain("cost", "1,234")) == number
