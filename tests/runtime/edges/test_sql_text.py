import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from autodebugger.runtime.recording.edges.sql_text import names_in

CASES = {
    'INSERT INTO "t" ("a", "b") VALUES (%s, %s), (%s, lower(%s)) RETURNING "t"."id"': "a b a b",
    "INSERT INTO t (a, b) VALUES (now(), %s) ON CONFLICT (a) DO UPDATE SET c = %s": "b c",
    "INSERT INTO t (a, b) VALUES (%s, %s) ON DUPLICATE KEY UPDATE c = %s, d = %s": "a b c d",
    "INSERT INTO t (a, b) SELECT * FROM UNNEST((%s)::text[], (%s)::varchar(9)[])": "a b",
    "INSERT INTO t (a, b) SELECT p0, p1 FROM (VALUES (%s, %s, 0), (%s, %s, 1)) AS s": "a b a b",
    "INSERT INTO t (a, b) SELECT %s, %s WHERE c = %s": "a b c",
    "INSERT INTO t (a, b) VALUES ((SELECT x FROM u WHERE c = %s), %s)": "c b",
    "INSERT INTO t VALUES (%s, %s)": "? ?",
    "INSERT INTO t SET a = %s, b = %s": "a b",
    "REPLACE t (a, b) VALUE (%s, %s)": "a b",
    "UPDATE t SET a = crypt(%s, gen_salt('bf', %s)), b = b + %s WHERE t.c <> %s": "a a b c",
    "UPDATE t SET a = CASE WHEN (id = %s) THEN %s ELSE NULL END WHERE id IN (%s, %s)": "id a id id",
    "UPDATE t SET (a, b) = (%s, %s)": "a b",
    "SELECT 1 FROM t WHERE (a, b) IN ((%s, %s), (%s, %s))": "a b a b",
    'SELECT 1 FROM t WHERE UPPER("t"."a"::text) LIKE UPPER(%s) AND %s = t.b LIMIT %s': "a b -",
    "SELECT 1 FROM t WHERE CAST(a AS text) = %s AND b NOT IN (%s) AND c = ANY(%s)": "a b c",
    "SELECT 1 FROM t WHERE a BETWEEN %s AND %s AND b = %s": "a a b",
    "SELECT '%%s' /* %s */ FROM t WHERE a = %s -- %s": "a",
    "ALTER USER ann PASSWORD %s": "password",
    "CREATE USER ann IDENTIFIED BY %s": "password",
}


@pytest.mark.parametrize("text", CASES)
def test_each_parameter_gets_its_column(text):
    parameters = names_in(text, "postgresql").parameters
    assert [names[0] or "-" for names in parameters.values()] == CASES[text].split()


def test_numbered_and_named_parameters_keep_their_keys():
    assert names_in("SELECT a = $2 OR b = $1", "postgresql").parameters == {1: ["a"], 0: ["b"]}
    assert names_in("SELECT a = :x OR b = :x", "sqlite").parameters == {"x": ["a", "b"]}


@pytest.mark.parametrize(
    ("store", "literal"),
    [
        ("mysql", r"'it\'s'"),
        ("mysql", '"double"'),
        ("postgresql", r"'ends in \'"),
        ("postgresql", r"E'it\'s'"),
        ("postgresql", "$x$it's$x$"),
        ("sqlite", "'it''s'"),
    ],
)
def test_a_literal_ends_where_its_dialect_says(store, literal):
    text = f"UPDATE t SET a = {literal}, b = 2"
    found = [(text[start:end], column) for start, end, column in names_in(text, store).literals]
    assert found == [(literal, "a"), ("2", "b")]


def test_an_alias_knows_the_columns_behind_it():
    aliases = names_in('SELECT t.a AS "col1", lower(b) AS c, d FROM t', "sqlite").aliases
    assert aliases == {"col1": ["a"], "c": ["b"]}


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(sorted({w for text in CASES for w in text.split()} | set("(),;'=")))),
    st.sampled_from(["postgresql", "mysql", "sqlite"]),
)
def test_any_text_can_be_read(words, store):
    text = " ".join(words)
    assert all(0 <= start < end <= len(text) for start, end, _ in names_in(text, store).literals)
