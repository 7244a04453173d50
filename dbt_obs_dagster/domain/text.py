"""Text from outside, made safe to show."""

import re

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# All control characters but the tab and the line feed.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without dbt's colours, and with a mark for whatever else could steer a terminal."""
    return _CONTROLS.sub("\ufffd", _COLOURS.sub("", text.replace("\r\n", "\n")))
