"""MAPIE's risk control, on whether an answer is right."""

import warnings

import numpy as np
from mapie.risk_control import BinaryClassificationController

from benchmarks.peers.drivers.answering import answer_calls

# A fixed sequence ends at its first failure, so the strictest threshold must keep enough rows to
# pass: as many as would hold this many errors. More gain next to nothing, and fewer lose much.
ERRORS_AT_START = 10


class Driver:
    def threshold(self, confidences, correct, max_error, method):
        """The lowest confidence that may be accepted, or None if it certifies none."""
        # Its default grid ends at 0.99, which would leave out the surest records of a model.
        strictest = 1 - ERRORS_AT_START / max_error / len(confidences)
        grid = np.unique(np.quantile(confidences, np.linspace(0, strictest, 100)))
        controller = BinaryClassificationController(
            lambda values: np.column_stack([1 - values, values]),
            risk="precision",
            target_level=1 - max_error,
            confidence_level=0.95,
            list_predict_params=grid,
            fwer_method=method,
        ).calibrate(confidences, correct.astype(int))
        best = controller.best_predict_param
        return None if best is None else float(best)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # it warns each time that it certifies nothing
    answer_calls(Driver(), "mapie")
