from autodebugger.localize.calls import _totals
from autodebugger.problem.calls import SqlCall


def test_the_statements_of_a_transaction_are_not_counted_as_queries():
    texts = ("BEGIN;", "SELECT 1", "SAVEPOINT a", "UPDATE t SET begin = 1", "COMMIT")
    calls = [SqlCall(store="postgresql", text=text, event=0, seconds=0.001) for text in texts]
    assert _totals(calls) == "2 queries, in 5.0 ms"
