from testing.prerequisites import require_module

require_module("torch")
