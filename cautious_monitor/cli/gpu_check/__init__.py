"""The parts of `check-gpu`. `run` lists its steps in order."""
