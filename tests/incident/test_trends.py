"""Seeded series whose truth is known."""

import math
import random

import pytest

from autodebugger.incident.metrics.trends import find_trend

START, STEP, COUNT = 1_773_489_600, 15, 120
SEEDS = range(5)


def trend(shape, seed, noise=0.03, count=COUNT, **options):
    """`shape` gives the value at each share of the time, from 0 to 1."""
    chance = random.Random(seed)
    points = [
        (START + n * STEP, shape(n / count) * chance.lognormvariate(0, noise)) for n in range(count)
    ]
    return find_trend(points, **options)


def share(when):
    return (when.timestamp() - START) / STEP / COUNT


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("count", [12, 40, 240])
@pytest.mark.parametrize("noise", [0, 0.05, 0.4])
def test_noise_is_no_change_and_no_leak(seed, count, noise):
    found = trend(lambda x: 100, seed, noise, count)

    assert (found.changes, found.leak) == ((), None)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("at", "level", "noise"), [(0.6, 2000, 0.4), (0.2, 160, 0.05), (0.95, 900, 0.1), (0.5, 10, 0.1)]
)
def test_a_step_is_found_where_it_is_and_is_no_leak(seed, at, level, noise):
    found = trend(lambda x: level if x >= at else 100, seed, noise)

    assert share(found.change.at) == pytest.approx(at, abs=0.02)
    assert (found.change.after, found.leak) == (pytest.approx(level, rel=0.3), None)


@pytest.mark.parametrize("seed", SEEDS)
def test_of_an_outage_that_ended_the_start_is_the_change(seed):
    found = trend(lambda x: 800 if 0.4 <= x < 0.55 else 100, seed, 0.1)

    assert [round(share(change.at), 2) for change in found.changes] == [0.4, 0.55]
    assert found.change == found.changes[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_spike_is_an_anomaly_and_nothing_else(seed):
    found = trend(lambda x: 900 if x == 0.5 else 100, seed)

    assert ([share(a.at) for a in found.anomalies], found.change, found.leak) == ([0.5], None, None)


@pytest.mark.parametrize("seed", SEEDS)
def test_errors_that_miss_most_samples_are_still_a_step(seed):
    chance = random.Random(seed)

    found = trend(lambda x: float(x >= 0.5 and chance.random() < 0.4), seed, count=2 * COUNT)

    assert (found.change.before, share(found.change.at)) == (0, pytest.approx(1, abs=0.2))


def test_growth_that_stopped_at_its_limit_is_a_leak_with_no_time_left():
    found = trend(lambda x: min(int(1 + 20 * x), 10), 1, noise=0, limit=10)

    assert found.leak.seconds_to_exhaustion == 0


def test_a_spike_is_not_lost_when_a_long_series_is_thinned():
    found = trend(lambda x: 900 if x == 0.5 else 100, 1, count=5000)

    assert [anomaly.at.timestamp() for anomaly in found.anomalies] == [START + 2500 * STEP]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_leak_has_its_start_its_rate_and_its_time_to_exhaustion(seed):
    found = trend(lambda x: 100 + 180 * max(x - 0.5, 0), seed, 0.01, limit=400)

    assert (share(found.leak.since), found.change) == (pytest.approx(0.5, abs=0.05), None)
    assert found.leak.per_second == pytest.approx(0.1, rel=0.05)
    assert found.leak.seconds_to_exhaustion == pytest.approx(2115, rel=0.1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_leak_is_seen_through_restarts_and_a_collectors_sawtooth(seed):
    restarted = trend(lambda x: 100 + 900 * (x % 0.35), seed, 0.01).leak
    collected = trend(lambda x: 100 + 90 * x + 1500 * (x % 0.1), seed, 0.01).leak

    assert (restarted.restarts, restarted.per_second) == (2, pytest.approx(0.5, rel=0.05))
    assert collected.per_second == pytest.approx(0.05, rel=0.3)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "shape",
    [
        lambda x: 300 - 200 * math.exp(-5 * x),
        lambda x: 100 + 400 * min(x, 0.5),
        lambda x: 100 + 1500 * (x % 0.1),
        lambda x: 100 + 2 * x,
    ],
    ids=["warm-up", "cache that filled", "level sawtooth", "drift"],
)
def test_healthy_growth_is_no_leak(seed, shape):
    assert trend(shape, seed, 0.002).leak is None


def test_a_rare_error_that_a_rate_spreads_over_four_samples_is_no_step():
    def rate(n):
        return float(any(0 <= n - error < 4 for error in (9, 31, 33, 70, 101)))

    assert trend(lambda x: rate(round(x * COUNT)), 1, noise=0).changes == ()
