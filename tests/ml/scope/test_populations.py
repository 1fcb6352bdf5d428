from ml.scope.populations import Population, Scope


def test_ages_between_two_covered_ranges_are_not_covered():
    ranges = [(18, 90), (1, 5), (6, 9), (2, 3)]
    scope = Scope(
        [Population("", 99, [youngest], (youngest, oldest)) for youngest, oldest in ranges]
    )

    assert scope.ages == [(1, 9), (18, 90)]
    assert [scope.centres(age) for age in (0.9, 9.9, 10, 18)] == [[], [[6]], [], [[18]]]
    assert scope.centres(2) == [[1], [2]]
