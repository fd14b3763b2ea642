"""A conversation as the text that a model was tuned on, by the checkpoint's own template."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from tessera._extras import require
from tessera._native import Refusal
from tessera.text._settings import Settings

Messages = Sequence[Mapping[str, Any]]


def _refuse(message: str) -> NoReturn:
    raise Refusal("invalid_argument", f"the chat template refuses these messages: {message}")


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """jinja2's own escapes for HTML and sorts the keys, which templates do not expect."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


@functools.lru_cache(maxsize=8)
def _compiled(source: str) -> Any:
    sandbox, extensions = require("jinja2.sandbox", "text"), require("jinja2.ext", "text")

    def parse_generation(_: Any, parser: Any) -> Any:
        """{% generation %} marks text for training, and changes none."""
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    members = {"tags": {"generation"}, "parse": parse_generation}
    generation = type("Generation", (extensions.Extension,), members)
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[extensions.loopcontrols, generation]
    )
    # Nothing may depend on chance or the date, so transformers' strftime_now is absent too.
    del environment.filters["random"], environment.globals["lipsum"]
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    return environment.from_string(source)


def render(settings: Settings, messages: Messages, variables: Mapping[str, Any]) -> str:
    if settings.chat_template is None:
        raise Refusal("invalid_argument", "this model has no chat template; give it plain text")
    is_list = isinstance(messages, Sequence) and len(messages) > 0
    if not is_list or not all(isinstance(it, Mapping) and "role" in it for it in messages):
        example = '[{"role": "user", "content": "Hello"}]'
        raise Refusal("invalid_argument", f"messages are a list like {example}")
    for place, message in enumerate(messages):
        if "content" not in message and "tool_calls" not in message:
            raise Refusal("invalid_argument", f'message {place} has no "content"')
    defaults = {"add_generation_prompt": True, "tools": None, "documents": None}
    try:
        template = _compiled(settings.chat_template)
        return str(
            template.render({**settings.special_tokens, **defaults, **variables}, messages=messages)
        )
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # a template is a program, and may raise anything
        message_ = f"the chat template fails: {type(error).__name__}: {error}"
        raise Refusal("template_failed", message_) from None
