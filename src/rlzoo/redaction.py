"""Keeps the values that user code took from environment variables out of stored text."""

import re
from contextvars import ContextVar

MIN_SUBSTRING_LENGTH = 8  # a shorter value is redacted only where it is a complete word

# Maps each placeholder to its value. It is per thread, because runs in threads interleave.
_secrets: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("secrets", default=())


def register_secret(variable: str, value: str) -> None:
    """Make `redact_secrets` replace `value`, which came from the environment `variable`."""
    if value:
        _secrets.set(tuple((dict(_secrets.get()) | {f"<env:{variable}>": value}).items()))


def clear_secrets() -> None:
    _secrets.set(())


def redact_secrets(text: str) -> str:
    """Return `text` with `<env:NAME>` in place of each registered value, or of its `repr`."""
    if not (secrets := _secrets.get()):
        return text
    placeholders = {x: name for name, value in secrets for x in (repr(value)[1:-1], value)}
    patterns = (
        re.escape(x) if len(x) >= MIN_SUBSTRING_LENGTH else rf"(?<![^\W_]){re.escape(x)}(?![^\W_])"
        for x in sorted(placeholders, key=len, reverse=True)
    )
    return re.sub("|".join(patterns), lambda match: placeholders[match[0]], text)


def restore_secrets(text: str) -> str:
    """Invert `redact_secrets`, with the values that are registered now."""
    for placeholder, value in _secrets.get():
        text = text.replace(placeholder, value)
    return text
