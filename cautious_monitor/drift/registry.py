"""The drift tests that every model runs, in the order that the status lists them."""

from collections.abc import Mapping

from cautious_monitor.drift.budget import BudgetTest
from cautious_monitor.drift.calibration import CalibrationTest
from cautious_monitor.drift.crowd import CrowdTest
from cautious_monitor.drift.features.features import FeaturesTest
from cautious_monitor.drift.harder import HarderTest
from cautious_monitor.drift.ood import OodTest
from cautious_monitor.drift.performance.alarms import BaseRateTest, PerformanceTest
from cautious_monitor.drift.protocol import DriftTest
from cautious_monitor.drift.shift import ShiftTest
from cautious_monitor.drift.stuck import StuckTest
from cautious_monitor.drift.verdict import Level, Verdict

TESTS: tuple[type[DriftTest], ...] = (
    OodTest,
    HarderTest,
    ShiftTest,
    CalibrationTest,
    StuckTest,
    BudgetTest,
    PerformanceTest,
    BaseRateTest,
    CrowdTest,
    FeaturesTest,
)
_HARM_TESTS: tuple[type[DriftTest], ...] = (BudgetTest, PerformanceTest)
"""These say that answers have got worse, and not only that something has changed."""


def firing_tests(verdicts: Mapping[str, Verdict]) -> list[type[DriftTest]]:
    """The most serious first. Harm comes before what may have caused it."""
    firing = (test for test in TESTS if test.name in verdicts and verdicts[test.name].firing)
    return sorted(
        firing,
        key=lambda test: (
            -level_of(test, verdicts[test.name]).severity,
            verdicts[test.name].tolerated,
            test not in _HARM_TESTS,
            test is not FeaturesTest,  # it says the most of the cause
        ),
    )


def level_of(test: type[DriftTest], verdict: Verdict) -> Level:
    return Level.WARNING if verdict.tolerated else test.level
