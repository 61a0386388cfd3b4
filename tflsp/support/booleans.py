"""True and false as users type them, in flags and in transforms' arguments."""

_WORDS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def is_boolean(text: str) -> bool:
    """Whether the text is a word for true or false."""
    return text.lower() in _WORDS


def boolean(text: str) -> bool:
    """Return what the word means. Raises `ValueError` for any other text."""
    if not is_boolean(text):
        raise ValueError("must be true or false")
    return _WORDS[text.lower()]
