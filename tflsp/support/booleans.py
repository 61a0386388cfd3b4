"""True and false as users type them, in flags and in transforms' arguments."""

_TRUE_WORDS = ("true", "t", "yes", "1")
_FALSE_WORDS = ("false", "f", "no", "0")


def is_boolean(text: str) -> bool:
    """Whether the text is a word for true or false."""
    return text.lower() in _TRUE_WORDS + _FALSE_WORDS


def boolean(text: str) -> bool:
    """Return what the word means. Raises `ValueError` for any other text."""
    if not is_boolean(text):
        raise ValueError("must be true or false")
    return text.lower() in _TRUE_WORDS
