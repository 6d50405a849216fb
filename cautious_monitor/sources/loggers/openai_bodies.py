"""Bodies of OpenAI-style routes: chat and text completions, and vLLM's /classify."""

from functools import partial
from typing import Any

from cautious_monitor.sources.loggers.tensors import Payload, Tensor

_INPUT_KEYS = ("input", "prompt", "messages")


def openai_payload(message: dict[str, Any]) -> Payload | None:
    """None for any other body. A reply's own `id` names the call, and so is no record's."""
    if rows := _objects_with("probs", message.get("data")):
        return Payload({"data": lambda: rows}, "data")
    if choices := _objects_with("logprobs", message.get("choices")):
        return Payload({"logprobs": lambda: [choice.get("logprobs") for choice in choices]})
    if "model" not in message or not (keys := [key for key in _INPUT_KEYS if key in message]):
        return None
    # In a request, `logprobs` only asks for them.
    tensors: dict[str, Tensor] = {k: partial(message.get, k) for k in message if k != "logprobs"}
    if turns := _objects_with("role", message.get("messages")):
        tensors["messages"] = partial(_last_question, turns)
    return Payload(tensors, keys[0])


def _objects_with(key: str, value: object) -> list[dict[str, Any]]:
    is_list = isinstance(value, list) and all(isinstance(x, dict) and key in x for x in value)
    return value if is_list and isinstance(value, list) else []


def _last_question(turns: list[dict[str, Any]]) -> object:
    content = next((turn.get("content") for turn in turns[::-1] if turn["role"] == "user"), None)
    parts = _objects_with("type", content)
    return "\n".join(str(part["text"]) for part in parts if "text" in part) if parts else content
