from types import SimpleNamespace

import numpy as np
import pytest

from uffmig.comparison.detections import Detector
from uffmig.comparison.verifier import Verifier
from uffmig.core.progress import quiet
from uffmig.runtimes.samples import Samples

CAT, DOG, BIRD = [1, 0.9, 0.1, 0.2, 0.4, 0.6], [2, 0.8, 0.5, 0.1, 0.9, 0.3], [3, 0.5, 0.0, 0.5, 0.3, 0.8]


def outputs(*rows, room=4):
    packed = [[0, *row] for row in rows] + [[0, -1, 0, 0, 0, 0, 0]] * (room - len(rows))
    return [np.float32(packed)[None, None], np.int32([[[[len(rows)]]]])]


def counts(got, expected, **options):
    tally = Detector(False, 0.3, 0.6, **options).tally([got], [expected], 2e-4)
    return tally.matched, tally.missed, tally.extra, tally.shifted, tally.passes


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([DOG, CAT], (2, 0, 0, 0, True)),
        ([CAT], (1, 1, 0, 0, False)),
        ([], (0, 2, 0, 0, False)),
        ([CAT, DOG, BIRD], (2, 0, 1, 0, False)),
        ([CAT, CAT, DOG], (2, 0, 1, 0, False)),
        ([CAT, [*DOG[:5], 0.31]], (1, 0, 0, 1, False)),
        ([CAT, [2, 0.7, *DOG[2:]]], (1, 0, 0, 1, False)),
        ([CAT, [1, *DOG[1:]]], (1, 1, 1, 0, False)),
        ([CAT, [*DOG[:5], np.nan]], (1, 1, 1, 0, False)),
    ],
)
def test_differences_are_told_apart(rows, expected):
    assert counts(outputs(*rows), outputs(CAT, DOG)) == expected


@pytest.mark.parametrize(("odd", "passes"), [(BIRD, False), ([1, 0.7, 0.1, 0.2, 0.4, 0.44], True)])
def test_one_difference_among_many_passes_only_at_a_near_tie(odd, passes):
    """The second has an IoU of just 0.6 with the cat."""
    runs = [outputs(CAT, DOG)] * 100
    assert Detector(False, 0.3, 0.6).tally([*runs, outputs(CAT, odd)], [*runs, outputs(CAT)], 2e-4).passes == passes


def test_a_full_list_excuses_only_what_ties_with_its_last_row():
    assert counts(outputs(CAT, DOG, room=2), outputs(CAT, [3, 0.8001, *BIRD[2:]], room=2)) == (1, 0, 0, 0, True)
    assert counts(outputs(CAT, BIRD, room=2), outputs(CAT, DOG, room=2)) == (1, 1, 0, 0, False)


def test_a_shorter_list_loses_detections_unless_it_is_tensorflows():
    few, many = outputs(CAT, DOG, room=2), outputs(CAT, DOG, BIRD)
    assert counts(few, many) == counts(few, [*many, np.zeros((1, 4))]) == (2, 1, 0, 0, False)
    assert counts(many, few) == (2, 0, 1, 0, False)
    assert "room for 2 detections, and the reference for 4" in str(Detector(False, 0.3, 0.6).tally([few], [many], 2e-4))
    assert counts(many, [*few, np.zeros((1, 4))])[-1] and counts([*few, np.zeros((1, 4))], many)[-1]


@pytest.mark.parametrize(("score", "passes"), [(0.4999, True), (0.4, False), (0.6, False)])
def test_an_unknown_threshold_is_read_off_the_detections(score, passes):
    runs, odd = [outputs(CAT, BIRD)] * 100, [2, score, *DOG[2:]]
    tally = Detector(False, np.nan, np.nan).tally([*runs, outputs(CAT)], [*runs, outputs(CAT, odd)], 2e-4)
    assert tally.passes == passes


def test_only_differences_that_the_rules_explain_are_excused():
    def reference(floor):
        return [*outputs(CAT, DOG, BIRD), np.full((1, 4), floor)]

    assert counts(outputs(CAT, DOG), reference(0.6))[-1]
    assert not counts(outputs(CAT), reference(0.6))[-1]
    assert not counts(outputs(CAT, DOG), reference(0))[-1]
    assert not counts(outputs(CAT, DOG), reference(0), clips_later=True)[-1]  # at the edge, but with no rival
    rival = [3, 0.7, 0.05, 0.5, 0.4, 0.8]
    with_rival = [*outputs(rival, BIRD), np.zeros((1, 4))]
    assert counts(outputs(rival), with_rival, clips_later=True)[-1]
    assert not counts(outputs(rival), with_rival)[-1]
    assert not counts(outputs(CAT, BIRD), reference(0), clips_later=True)[-1]


@pytest.mark.parametrize(("found", "status"), [([], "not run"), ([CAT], "failed")])
def test_an_empty_result_is_no_pass(found, status):
    def runtime(rows):
        return SimpleNamespace(name="a runtime", run=lambda feeds: [outputs(*rows)] * len(feeds))

    verifier = Verifier([], ["NMS", "NMS_1"], set(), 2e-4, quiet, Detector(False, 0.3, 0.6))
    checks = verifier.start([Samples([{}, {}], "two inputs")], runtime([]), runtime(found))
    assert [check.status for check in checks] == ["not run", status]
