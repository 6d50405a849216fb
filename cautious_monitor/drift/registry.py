"""The drift tests that every model runs, in the order that the status lists them."""

from cautious_monitor.drift.budget import BudgetTest
from cautious_monitor.drift.calibration import CalibrationTest
from cautious_monitor.drift.ood import OodTest
from cautious_monitor.drift.performance.alarms import BaseRateTest, PerformanceTest
from cautious_monitor.drift.protocol import DriftTest
from cautious_monitor.drift.shift import ShiftTest
from cautious_monitor.drift.stuck import StuckTest

TESTS: tuple[type[DriftTest], ...] = (
    OodTest,
    ShiftTest,
    CalibrationTest,
    StuckTest,
    BudgetTest,
    PerformanceTest,
    BaseRateTest,
)
HARM_TESTS: tuple[type[DriftTest], ...] = (BudgetTest, PerformanceTest)
"""These say that answers have got worse, and not only that something has changed."""
