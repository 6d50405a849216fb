"""alibi-detect's online MMD, on its PyTorch backend."""

import time

import torch
from alibi_detect.cd import MMDDriftOnline

from benchmarks.peers.drivers.answering import answer_calls


class Driver:
    def set_up(self, reference, run_length, window, bootstraps):
        """Returns the seconds that it took."""
        torch.manual_seed(0)
        start = time.perf_counter()
        self.detector = MMDDriftOnline(
            reference,
            run_length,
            window,
            backend="pytorch",
            n_bootstraps=bootstraps,
            device="cpu",
            verbose=False,
        )
        return time.perf_counter() - start

    def records_a_second(self, embeddings, threads):
        self.detector.reset_state()
        torch.set_num_threads(threads)
        start = time.perf_counter()
        for embedding in embeddings:
            self.detector.predict(embedding)
        seconds = time.perf_counter() - start
        torch.set_num_threads(1)
        return len(embeddings) / seconds

    def records_to_alarm(self, embeddings):
        self.detector.reset_state()
        for count, embedding in enumerate(embeddings, 1):
            if self.detector.predict(embedding)["data"]["is_drift"]:
                return count
        return None


if __name__ == "__main__":
    answer_calls(Driver(), "alibi-detect")
