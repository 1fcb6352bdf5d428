import numpy as np

from ml.scope.populations import DIMENSIONS, Population, Scope


def at(position):
    return np.eye(1, DIMENSIONS, dtype=np.float32)[0] * position


def population(position, ages=(1, 5)):
    return Population(f"at {position}", 10**6, at(position).tolist(), ages)


def test_a_film_is_covered_if_its_nearest_population_is_and_near_enough():
    scope = Scope.of([population(0)], [population(13)])

    assert [scope.covers_film(at(x)) for x in (-49, -47, 6, 7)] == [False, True, True, False]
    assert not Scope([], []).covers_film(at(0))


def test_covering_a_population_retires_its_look_alike():
    scope = Scope.of(
        [population(0), population(12)], [population(1), population(13), population(30)]
    )

    assert [each.name for each in scope.uncovered] == ["at 30"]
    assert scope.covers_film(at(14))


def test_small_samples_of_one_population_are_alike_despite_their_noise():
    random = np.random.default_rng(0)

    def sample(position):
        centre = random.normal(at(position), 1, (20, DIMENSIONS)).mean(axis=0)
        return Population("", 20, centre.tolist(), (1, 5))

    assert sample(0).is_like(sample(0))
    assert not sample(0).is_like(sample(13))


def test_ages_between_two_covered_ranges_are_not_covered():
    scope = Scope([population(0, ages) for ages in [(18, 90), (1, 5), (6, 9), (2, 3)]], [])

    assert scope.ages == [(1, 9), (18, 90)]
    assert [scope.covers_age(age) for age in (0.9, 9.9, 10, 18)] == [False, True, False, True]
