"""Names as users type them."""

import re


def column_key(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation, so that `Video ID` matches `video_id`."""
    return re.sub(r"[\W_]", "", name).casefold()
