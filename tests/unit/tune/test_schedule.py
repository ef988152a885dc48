import pytest

from dflash_operator.tune.schedule import schedule_of
from dflash_operator.tune.search import CountSearch, Run

COUNTS = (0, 3, 15)


@pytest.mark.parametrize(
    ("speeds", "schedule"),
    [
        (
            {1: (1, 2, 3), 4: (4, 7, 9), 16: (16, 20, 12), 64: (60, 50, 20)},
            [{"upTo": 4, "tokens": 15}, {"upTo": 16, "tokens": 3}, {"tokens": 0}],
        ),
        ({1: (1, 3, 2), 8: (8, 7, 5), 16: (16, 18, 9)}, [{"upTo": 1, "tokens": 3}, {"tokens": 0}]),
        ({1: (1, 2, 3), 8: (8, 20.5, 20)}, None),
        ({1: (3, 2, 1), 8: (8, 9, 5)}, None),
        ({8: (8, 20, 9)}, None),
    ],
    ids=["falling", "never rising", "within the noise", "no speculation", "one level"],
)
def test_the_schedule_has_the_fastest_count_for_each_level(speeds, schedule):
    runs = {level: {n: Run((speed,)) for n, speed in zip(COUNTS, row, strict=True)} for level, row in speeds.items()}
    found = schedule_of({level: CountSearch(15, each) for level, each in runs.items()})
    assert (found and [entry.to_json() for entry in found]) == schedule
