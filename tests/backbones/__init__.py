from tests.prerequisites import require_module

require_module("torch")
