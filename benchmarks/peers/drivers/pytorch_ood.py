"""pytorch-ood's detectors, on ready-made features."""

import torch
from pytorch_ood.detector import KNN, Mahalanobis

from benchmarks.peers.drivers.answering import answer_calls
from benchmarks.timing import median_call_seconds


class Driver:
    def fit(self, embeddings, labels, k=None):
        """kNN if there is a `k`, or else Mahalanobis."""
        self.detector = Mahalanobis(None) if k is None else KNN(None, k=k)
        self.detector.fit_features(torch.from_numpy(embeddings), torch.from_numpy(labels))

    def scores(self, embeddings):
        return self.detector.predict_features(torch.from_numpy(embeddings)).tolist()

    def call_seconds(self, batches, seconds):
        tensors = [(batch,) for batch in torch.from_numpy(batches)]
        with torch.inference_mode():
            return median_call_seconds(self.detector.predict_features, tensors, seconds)


if __name__ == "__main__":
    answer_calls(Driver(), "pytorch-ood")
