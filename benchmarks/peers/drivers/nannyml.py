"""NannyML's confidence-based performance estimation."""

import warnings

import pandas as pd
from nannyml import CBPE

from benchmarks.peers.drivers.answering import answer_calls


class Driver:
    def fit(self, probabilities, labels, chunk_records):
        reference = frame_of(probabilities).assign(label=labels.astype(str))
        self.estimator = CBPE(
            metrics=["accuracy"],
            y_pred_proba={str(index): f"p{index}" for index in range(probabilities.shape[1])},
            y_pred="prediction",
            y_true="label",
            problem_type="classification_multiclass",
            chunk_size=chunk_records,
        ).fit(reference)

    def accuracies(self, probabilities):
        """One estimate for each chunk."""
        result = self.estimator.estimate(frame_of(probabilities)).filter(period="analysis")
        return result.to_df()["accuracy", "value"].tolist()


def frame_of(probabilities):
    frame = pd.DataFrame(probabilities).add_prefix("p")
    return frame.assign(prediction=probabilities.argmax(axis=1).astype(str))


if __name__ == "__main__":
    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)  # once for each class
    # The reference's chunks only set its alert thresholds, which are not used here.
    warnings.filterwarnings("ignore", "The resulting number of chunks is too low")
    answer_calls(Driver(), "nannyml")
