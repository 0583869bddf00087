import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from polymode.text import decode, parse


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
@example('{"env.name": "€5"}')
@example("# coding: cp1252\né")
@example("")
def test_valid_utf_8_is_exact(text):
    assert decode(text.encode()) == decode(text.encode("utf-8-sig")) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("name = 'Zoë'\n", "utf-16"),
        ("name = 'Zoë'\n", "utf-32"),
        ("# café\nlr = 1\n", "cp1252"),
        (";влево;вправо\nвверх;0;1\nвниз;1;0\n", "cp1251"),
        (",左,右\n上,1,0\n下,0,1\n", "cp932"),
        (",合作,背叛\n合作,1,0\n背叛,0,1\n", "gbk"),
        (",협력,배신\n협력,1,0\n배신,0,1\n", "cp949"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_other_encodings_and_newlines(text, encoding, newline):
    assert decode(text.replace("\n", newline).encode(encoding)) == text


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".json", '{"env": {"size": 1, "size": 2}}'),
        (".toml", "size = 1\nsize = [\n2]"),
        (".toml", "[env]\nsize = 1\nsize = 2"),
        (".toml", "env = {size = 1, size = 2}"),
        (".toml", "[size]\n[size]"),
        (".yaml", "size: 1\n'size': 2"),
        (".YML", "env: {size: 1, size: 2}"),
    ],
)
def test_a_key_given_twice_is_named(suffix, text):
    with pytest.raises(ValueError, match="size"):
        parse(text, suffix)


def test_yaml_may_override_a_merged_key():
    assert parse("a: &a {x: 1}\nb: {<<: *a, x: 2}", ".yaml")["b"] == {"x": 2}


@pytest.mark.parametrize("suffix", [".json", ".toml", ".yaml", ".ini"])
@pytest.mark.parametrize("text", ["{a: [", "[" * 2000], ids=["open", "deep"])
def test_every_failure_is_a_value_error(suffix, text):
    with pytest.raises(ValueError):
        parse(text, suffix)
