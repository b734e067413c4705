import pytest

from autodebugger.problem.exchange import Response
from autodebugger.problem.noise import Noise, same_but_for_noise


@pytest.mark.parametrize(
    ("shape", "varying"),
    [
        ('{"now": %s, "total": N}', ("1712.25", "1712.5000001", "1713.0")),
        (
            '{"at": "%s", "n": N}',
            ("2026-01-01 10:00:01", "2026-01-01 10:00:02", "2026-01-01 10:01"),
        ),
        ('[{"id": %s}, {"id": N}]', ("71", "72", "73")),
        ('{"tip": "%s", "n": N}', ("Rest", "A much longer piece of advice", "Drink more water")),
        ("<td>%s</td><td>N</td>", ("0.12", "0.3", "0.25")),
        ("<input value=%s><p>N</p>", ("Ij.a/Zx+", "Ij.9xq/=", "/jk.b.7y")),
        ("At %s the total was N.", ("10:00", "10:01", "10:02")),
    ],
)
def test_what_varies_by_itself_is_set_aside_and_hides_no_change_beside_it(shape, varying):
    def answer(n, total="3"):
        return Response(200, shape.replace("N", total) % varying[n])

    assert same_but_for_noise(answer(0), answer(1), answer(2))
    assert not same_but_for_noise(answer(0), answer(1, "4"), answer(2))
    assert not same_but_for_noise(answer(0, "0"), answer(1, "4"), answer(2, "0"))
    assert not same_but_for_noise(answer(0), answer(1), answer(0))


def test_keys_in_another_order_hide_no_change():
    before, again = Response(200, '{"a": 1, "b": 2}'), Response(200, '{"b": 2, "a": 1}')
    assert not same_but_for_noise(before, Response(200, '{"a": 1, "b": 3}'), again)


def test_noise_that_one_request_showed_is_known_in_the_answer_to_another():
    noise = Noise()
    noise.learn(*(Response(200, f'{{"took": {ms}, "total": 3}}') for ms in (11, 12)))
    other = Response(200, '{"total": 9, "took": 140}')
    assert noise.quiet(other).content() == {"total": 9, "took": 0}


def test_answers_that_differ_in_most_words_teach_nothing():
    noise, first = Noise(), Response(200, "one two three")
    noise.learn(first, Response(200, "four five six"))
    assert noise.quiet(first) == first
