"""Each kind is found at its line, explained and repaired, in each library's way of writing it."""

import subprocess
import sys
from pathlib import Path

import pytest

from autodebugger.diagnose import data
from autodebugger.diagnose.kinds import diagnose
from autodebugger.problem.exchange import Expectation
from tests.support.forked_cases import scenario, service
from tests.support.mysql import mysql_server
from tests.support.repos import make_repo
from tests.support.servers import server_folder

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="there is no fork"),
]

MIGRATION = """
from django.db import migrations, models

class Migration(migrations.Migration):
    operations = [migrations.AddField("shelf", "room", models.CharField(max_length=50))]
"""
UVICORN = "{python} -m uvicorn app:app --port {port} --loop asyncio"
SIZES = {"Reds": 3, "Blues": 2, "Greens": 0}

# The requests, the right answer, a part of the line, of the mechanism, and of the patch.
# fmt: off
DJANGO = [
    ("thick", ["Ash", "Bay"], "pages__gt=200", "whose `pages` is exactly 200", "pages__gte=200"),
    ("march", 2, "added__lte", "midnight at the start of 2026-03-31", "added__date__lte=last"),
    ("city?name=ann", {"city": "Oslo"}, "get(name=name)", "case-sensitive", "name__iexact=name"),
    ("author?name=Zed", (404,), "get(name=name)", "no row of `library_author` with name = 'Zed'",
     "get_object_or_404(Author, name=name)"),
    ("first_author?name=Zed", (404, {"error": "no Zed here"}), ".first()", "gives None",
     'JsonResponse({"error": f"no {name} here"}, status=404)'),
    ("bio?name=Bo", {"bio": None}, ".profile", "RelatedObjectDoesNotExist", "hasattr(found"),
    ("either", ["Ash", "Cob"], " or Q(", "Python evaluates `or`", '"Ash") | Q('),
    ("neither", ["Bay", "Dew"], "exclude(", "with AND", ").exclude(pages=50)"),
    ("narrowed", ["Cob", "Dew"], "books.filter", "not assigned", "books = books.filter"),
    ("counts", [2, 3], "Count(", "multiplied by 3", 'Count("prizes", distinct=True)'),
    ("sums", [500, 30], "Sum(", "repeats each row", "Subquery("),
    ("totals", {"a": 500, "b": 30}, "Sum(", "repeats each row", "found.update("),
    ("prolific", ["Ann"], "books__pages", "duplicates", ".distinct()"),
    ("winnings", 1, "Sum(", "SUM of no rows is NULL", '["total"] or 0'),
    ("newest", ["Cob", "Bay"], "order_by", "in descending order", '"-added"'),
    ("unsorted", ["Cob", "Bay"], ".all()", "no ORDER BY", 'objects.order_by("-added")'),
    ("shelved", ["Cob"], "filter(", "soft-deleted", "deleted_at__isnull=True"),
    ("own_books?name=Ann", ["Ash"], "pages__lt", "no filter on `author`", "author=author"),
    ("by_author?author_id=1", ["Ash", "Bay"], "id=author_id", "wrong column", "(author_id="),
    ("latest", "Bay", ".get(", "finds 2 rows", '.latest("added")'),
    ("misspelled", 1, "pages_gt", "no field or lookup", "pages__gt=250"),
    ("!join?name=Ann&city=Riga", False, "get_or_create", "another `city`", 'defaults={"city"'),
    ("!sign_up?name=Ann", (409,), ".create(", "with name = 'Ann'", "except IntegrityError:"),
    ("!remove", (409,), ".delete()", "protected foreign key", "models.ProtectedError:"),
    ("!write?title=Elm", "Elm", ".create(", "no `author`", "author=author"),
    ("!move?city=Riga city?name=Ann", {"city": "Riga"}, ".city = city", "No `save()`", ".save()"),
    ("!relocate?city=Riga city?name=Ann", {"city": "Riga"}, "update_fields", "omits it", '"city"]'),
    ("!visit", 1, 'F("visits")', "still holds the F()", "refresh_from_db(fields="),
    ("!bump", 1, ".update(", "stale values", "found.refresh_from_db()"),
    ("!award?money=x city?name=Cy", {"city": "Bern"}, ".update(", "half of them stay", "atomic"),
    ("card?name=Ann !edit?city=Riga card?name=Ann", "Riga", "author.save()", "does not invalidate",
     'cache.delete(f"author:{author.name}")'),
    ("card?name=Ann !edit_and_forget?city=Riga card?name=Ann", "Riga", "cache.delete",
     "'author:Ann', but the update deletes 'author:1'", "{author.name}"),
    ("size?name=Ann size?name=Cy", 0, 'get("size")', "does not include `name`", 'f"size:{name}"'),
    ("home !edit?city=Riga home", "Riga", "@lru_cache", "stale", "home_of.cache_clear()"),
    ("single", "Oslo", ".filter(", "as if it were a single object", "objects.get(pk=1)"),
    ("written", ["Ash", "Bay"], ".books", "is a manager", ".books.all()"),
    ("tally", [{"author": 1, "n": 2}, {"author": 2, "n": 2}], "order_by", "GROUP BY", '("author")'),
    ("!enrol", "Oslo", "except", "Nothing rolls back", "with transaction.atomic():"),
    ("shelves", [], "AddField", "has not been applied", None),
    ("signed", (200,), "LIBRARY_SIGNING_KEY", "not set in the service's environment", None),
    ("mail", (200,), "LIBRARY_MAIL_HOST", "not set in the service's environment", None),
]
ALCHEMY = [
    ("roleless", ["Bea"], "is None", "the constant False", "Player.role.is_(None)"),
    ("keepers", ["Al"], " and ", "evaluates `and`", '== 1, Player.role == "keeper"'),
    ("chosen", ["Al", "Cat"], " in [", "evaluates `in`", "Player.name.in_("),
    ("outfield", ["Bea", "Cat"], '!= "keeper"', "where `role` is NULL", "Player.role.is_(None))"),
    ("joined_by?day=2026-03-31", ["Al", "Bea"], "<= day", "midnight", "func.date(Player.joined)"),
    ("goals_of?name=bea", 5, "filter_by", "case-sensitive", "func.lower(Player.name)"),
    ("team?number=99", (404,), "db.get(Team, number)", "gives None", '"Team not found"'),
    ("only?name=Pinks", (404, {"detail": "unknown"}), "scalar_one", "NoResultFound", "_or_none()"),
    ("sizes", SIZES, ".join(", "inner join", "func.count(Player.id)"),
    ("scorers", {"Reds": 1, "Blues": 1, "Greens": 0}, "goals > 4", "join's ON", "and_("),
    ("books", ["Reds", 3, 20], "func.sum", "repeats each row", "scalar_subquery()"),
    ("scored", 9, "func.sum", "multiplied by 2", "query = select(func.sum(Player.goals))"),
    ("dues", 1, "func.sum", "repeats each row", ".where(exists().where(Fee.team_id == Team.id))"),
    ("sql_scored", 3, "SUM(t.id)", "repeats each row", "FROM teams t WHERE"),
    ("of_team?name=Blues", ["O'Dea"], "Team.name == name", "cartesian", ".join(Team, "),
    ("unpaid", ["Blues", "Greens"], "not_in", "NOT IN is never true", "is_not(None)"),
    ("paid", {"paid": 0}, "func.sum", "SUM of no rows is NULL", " or 0"),
    ("squad", ["O'Dea"], "team_id == 2", "soft-deleted", "Player.is_deleted.is_(False)"),
    ("best?team_id=1", ["Bea"], "select(Player)", "no filter on `team_id`", "team_id == team_id"),
    ("top", ["Bea", "Cat"], "order_by", "in descending order", "Player.goals.desc()"),
    ("page?page=1", ["Al", "Bea"], "page * 2", "offset of page 1", "(page - 1) * 2"),
    ("rows", ["Reds"], ".all()", "Row tuples", ".scalars().all()"),
    ("eager", ["Reds"], ".all()", "without `unique()`", ".unique().all()"),
    ("detached", ["Al", "Bea", "Cat"], "session.get", "detached", "options=[selectinload("),
    ("roster", (200,), "select(Team)", "`players` is not loaded", "selectinload(Team.players)"),
    ("!found?name=Pinks", "Pinks", "db.commit()", "expires", "await db.refresh(made)"),
    ("!rename_later?name=Pinks team?number=1", "Pinks", "db.commit()", "not awaited", "await"),
    ("!rename?name=Pinks team?number=1", "Pinks", ".name = name", "rolled back", "db.commit()"),
    ("!paint colours", {"shirt": "red"}, '["shirt"]', "in place", "flag_modified(found"),
    ("!start?name=Pinks", "started", "made.id", "not been flushed", "db.flush()"),
    ("!register?name=Reds", (409,), "db.commit()", "unique constraint", "db.rollback()"),
    ("!disband", (200,), "relationship(", "no delete cascade", "delete-orphan"),
    ("!take_over?name=Nobody team?number=1", "Reds", "db.commit()", "fails with 400", "db.flush()"),
    ("taken?name=Pinks", False, "filter_by", "always true", ".first()"),
    ("!enrol", 1, "except", "Nothing rolls back", "db.rollback()"),
    ("sql_null", ["Bea"], "= NULL", "never true", "role IS NULL"),
    ("sql_or", ["Al", "Cat"], " OR ", "binds tighter", "(role = 'keeper' OR role = 'wing')"),
    ("sql_between", ["Al", "Bea"], "BETWEEN", "midnight", "date(joined) BETWEEN"),
    ("sql_sizes", SIZES, "JOIN players", "inner join", "COUNT(p.team_id)"),
    ("sql_sums", [9, 20], "SUM(p.goals)", "multiplied by 2", "(SELECT SUM(f.amount) FROM fees f"),
    ("sql_unpaid", ["Blues", "Greens"], "NOT IN", "holds a NULL", "WHERE team_id IS NOT NULL"),
    ("sql_paid", 1, "SUM(", "SUM of no rows is NULL", "COALESCE(SUM(amount), 0)"),
    ("sql_team?name=Reds", 1, "(name)", "no tuple", "(name,)"),
    ("sql_pasted?name=O'Dea", [4], "{name}", "apostrophe", 'name = ?", [name]'),
    ("sql_player?number=99", (404, {"detail": "no such player"}), "fetchone", "gives None",
     "if row is None:"),
    ("!sql_rename?name=Pinks team?number=1", "Pinks", "UPDATE", "rolled back", "db.commit()"),
    ("!sql_swapped?name=Pinks team?number=1", "Pinks", "(1, name)", "swapped", "(name, 1)"),
    ("sql_newest", ["Cat"], "ORDER BY", "in descending order", "joined DESC LIMIT"),
    ("sql_ambiguous", ["O'Dea"], "SELECT name", "ambiguous", "SELECT players.name"),
    ("sql_squad", ["O'Dea"], "team_id = 2", "soft-deleted", "AND is_deleted = FALSE ORDER"),
]
SQLMODEL = [
    ("others", ["Bea", "Cat"], '!= "hay"', "where `diet` is NULL", "Animal.diet.is_(None))"),
    ("pen?number=99", (404,), "session.get(Pen, number)", "gives None", '"Pen not found"'),
    ("only?name=West", (404,), ".one()", "with name = 'West'", "_or_none()"),
    ("present", ["O'Dea"], "pen_id == 2", "soft-deleted", "Animal.is_deleted.is_(False)"),
    ("heaviest", ["Bea", "Cat"], "order_by", "in descending order", "col(Animal.weight).desc()"),
    ("by_diet", ["Al", "Cat", "Bea"], "order_by", "NULL", "Animal.diet.is_(None), Animal.diet"),
    ("detached", ["Al", "Bea", "Cat"], "session.get", "detached", "options=[selectinload("),
    ("!build?name=West", {"id": 90, "name": "West"}, ".commit()", "expires", "refresh(made)"),
    ("!adopt?pen_id=99", (404,), ".commit()", "(pen_id = 99)", "except IntegrityError:"),
    ("!demolish", (200,), "Relationship(", "no delete cascade", "cascade_delete=True"),
    ("keepers", 1, "phone", "schema is behind the code", None),
    ("!hire?badge=A1", (409,), ".execute(", "with badge = 'A1'", "except IntegrityError:"),
    ("sql_null", ["Bea"], "= NULL", "never true", "`diet` IS NULL"),
    ("sql_pasted?name=O'Dea", 4, "{name}", "apostrophe", 'name = %s", [name]'),
    ("sql_marks?name=North", 1, "name = ?", "`%s`", "name = %s"),
    ("!sql_rename?name=West pen?number=1", "West", "UPDATE", "rolled back", "db.commit()"),
    ("sql_ambiguous", "O'Dea", "SELECT name", "ambiguous", "SELECT animal.name"),
]
# fmt: on


def running(folder, name, command, warm_up, files=(), env=()):
    source = (Path(__file__).parent / "services" / name).read_text()
    repo = make_repo(folder, {"app.py": source, **dict(files)})
    subprocess.run([sys.executable, "app.py", "seed"], cwd=repo, env=dict(env), check=True)
    return service(repo, command, warm_up, env)


@pytest.fixture(scope="module")
def django(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("library"), {"migrations/0002_room.py": MIGRATION}
    with running(folder, "django_library.py", "{python} app.py {port}", ["/thick"], files) as it:
        yield it


@pytest.fixture(scope="module")
def alchemy(tmp_path_factory):
    with running(tmp_path_factory.mktemp("club"), "alchemy_club.py", UVICORN, ["/squad"]) as it:
        yield it


@pytest.fixture(scope="module")
def sqlmodel(tmp_path_factory):
    """On MySQL, whose errors and SQL differ from SQLite's."""
    with server_folder() as data, mysql_server(Path(data)) as server:
        server("""create database zoo; create user app@'%' identified by 'zoo-pass';
            grant all on zoo.* to app@'%'""")
        env = {"DATABASE_URL": f"mysql+pymysql://app:zoo-pass@127.0.0.1:{server.port}/zoo"}
        folder = tmp_path_factory.mktemp("zoo")
        with running(folder, "sqlmodel_zoo.py", UVICORN, ["/present"], env=env) as it:
            yield it


def cases(**tables):
    return [
        pytest.param(name, *row, id=f"{name}-{row[0]}")
        for name, rows in tables.items()
        for row in rows
    ]


@pytest.mark.parametrize(
    ("name", "requests", "right", "line", "mechanism", "patch"),
    cases(django=DJANGO, alchemy=ALCHEMY, sqlmodel=SQLMODEL),
)
def test_a_bug_is_placed_explained_and_repaired(
    request, caplog, name, requests, right, line, mechanism, patch
):
    served = request.getfixturevalue(name)
    case = served.case(scenario(requests, right))
    first, *_ = diagnose(case, data.KINDS) or [None]
    assert not caplog.messages
    assert first, case.localization.symptom.summary
    assert mechanism in first.mechanism
    assert line in case.code.line(first.place)
    if patch is None:
        assert first.needs_no_patch and first.advice and not first.repairs
    else:
        mending = next((each for each in first.repairs if served.mends(case, each)), None)
        assert mending, [served.added_by(each) for each in first.repairs]
        assert patch in served.added_by(mending)


@pytest.mark.parametrize(("name", "requests"), [("django", "thick"), ("alchemy", "scorers")])
def test_a_guess_that_no_trial_bears_out_is_no_diagnosis(request, name, requests):
    case = request.getfixturevalue(name).case(scenario(requests, ["what no query gives"]))
    assert diagnose(case, data.KINDS) == []


def test_edits_that_disagree_on_an_answer_known_in_part_give_no_patch(django):
    found = diagnose(django.case(scenario("unsorted", Expectation(200, text="Cob"))), data.KINDS)
    assert len(found) > 1
    assert not any(each.repairs for each in found)


@pytest.mark.parametrize(
    ("name", "path", "relation", "patch"),
    [
        ("django", "catalogue", "`author`", '.select_related("author")'),
        ("django", "shelf_sizes", "`books`", "author.books.count()"),
        ("django", "winners", "`author`", "prize.author.name"),
        ("alchemy", "everyone", "`players`", "selectinload(Team.players)"),
        ("alchemy", "teams_of", "`team`", "each.team.name"),
        ("sqlmodel", "everyone", "`animals`", "selectinload(Pen.animals)"),
    ],
)
def test_a_query_for_each_row_becomes_a_few_with_the_same_answer(
    request, name, path, relation, patch
):
    served = request.getfixturevalue(name)
    case = served.case(scenario(path, Expectation(ms=0.001)))
    (found,) = diagnose(case, data.KINDS)
    assert f"without {relation}" in found.mechanism
    assert patch in served.added_by(found.repairs[0])
    assert case.replica.run(found.repairs[0]).answers[-1] == case.localization.response


def test_the_data_shows_which_clause_drops_the_wanted_row(django):
    (found,) = diagnose(django.case(scenario("hidden", ["Cob", "Dew"])), data.KINDS)
    assert "(id 3). Only `pages__gte=60` drops it, since its `pages` is 50" in found.mechanism
    assert not found.repairs


def test_a_row_unlike_the_others_is_named(django):
    (found,) = diagnose(django.case(scenario("founded", (200,))), data.KINDS)
    assert "with id 11 holds 'unknown' in `city`" in found.mechanism
    assert "The other 11 are like 'Town 1900'" in found.mechanism


def test_a_crash_is_said_to_leave_its_committed_writes(django):
    case = django.case(scenario("!award?money=x", (200,)))
    assert "committed its UPDATE of `library_author`" in data.aftermath(case)
    assert not data.aftermath(django.case(scenario("!sign_up?name=Ann", (409,))))
