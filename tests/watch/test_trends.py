"""Which changes in the sizes of a graph's gradients draw a check."""

import math
import random

import pytest

from torchrepro_watch.checking.trends import Trend


def alarms(seed, steps, factor=1.0, begins=0):
    """A training in which the sizes fall, each batch moves them all by a fifth, and each has its own noise."""
    draws, trend, found = random.Random(seed), Trend(), []
    for step in range(steps):
        batch = math.exp(draws.gauss(0, 0.2) - step / 1000)
        sizes = [batch * math.exp(draws.gauss(place, 0.04)) for place in range(20)]
        sizes[3] *= factor if step >= begins else 1
        found += [step] if trend.change(sizes) else []
    return found


@pytest.mark.parametrize("seed", range(5))
def test_one_gradient_that_loses_a_fifth_is_noticed_within_30_runs(seed):
    assert any(400 <= step < 430 for step in alarms(seed, 430, 0.8, begins=400))


def test_a_sound_training_seldom_draws_a_check():
    assert len(alarms(0, 5000)) < 5000 / 300


def test_a_jump_is_stark_only_if_it_is_far_larger_than_any_before_it():
    trend = Trend()
    changes = [trend.change([size]) for spike in (2, 50, 50, 0) for size in [1.0] * 80 + [spike]]
    assert changes[80::81] == ["plain", "stark", "plain", "stark"]


def test_another_number_of_sizes_starts_afresh():
    trend = Trend()
    assert not any(trend.change([1.0] * count) for count in [2] * 50 + [3] * 50 + [0] * 50)
