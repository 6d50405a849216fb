"""A card that runs on the CPU, and is as unforgiving as CUDA where that can be imitated."""

from types import SimpleNamespace

import numpy as np
import torch

from cautious_monitor.backbones.decoding import decode_image


class _Pinned(torch.Tensor):
    """A copy that is not waited for arrives only when a later event is."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def copy_(self, source, non_blocking=False):
        self.card.copies.append((self, source.clone()))
        return self.fill_(torch.nan)


class FakeCard:
    device = torch.device("cpu")

    def __init__(self):
        self.costs = {"plain": 10, "pinned": 9, "replay": 5, "decode": 6}
        """What `seconds` reports for work, by the last of these that it used."""
        self.used, self.copies, self.outputs = [], [], []
        self.rejected, self.decoded_pixels = set(), []

    def pinned(self, shape, dtype):
        self.used.append("pinned")
        buffer = torch.zeros(shape, dtype=dtype).as_subclass(_Pinned)
        buffer.card = self
        return buffer

    def mark(self):
        copies, self.copies = self.copies, []

        def synchronize():
            self.used.append("wait")
            with torch.inference_mode():
                for buffer, values in copies:
                    torch.Tensor.copy_(buffer, values)

        return SimpleNamespace(synchronize=synchronize, elapsed_time=lambda later: 250)

    def seconds(self, work):
        self.used.clear()
        work()
        return [cost for name, cost in self.costs.items() if name in ["plain", *self.used]][-1]

    def graph_pool(self):
        return self

    def capture(self, forward):
        output = forward()
        self.outputs += [tensor for tensor in output if tensor is not None]

        def replay():
            self.used.append("replay")
            for tensor in self.outputs:  # graphs share their memory
                tensor.fill_(torch.nan)
            for tensor, values in zip(output, forward(), strict=True):
                if tensor is not None:
                    tensor.copy_(values)
            return output

        return replay

    def beside_network(self, work):
        return work()

    def decode(self, jpegs):
        self.used.append("decode")
        files = [jpeg.numpy().tobytes() for jpeg in jpegs]
        if self.rejected.intersection(files):
            raise RuntimeError("Failed to decode batch: 3")
        decoded = [
            torch.from_numpy(np.array(decode_image(file))).permute(2, 0, 1) for file in files
        ]
        self.decoded_pixels.append(sum(image[0].numel() for image in decoded))
        return decoded
