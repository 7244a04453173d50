"""Tells the code in SQL from its strings and comments, in any dialect and with Jinja in it."""

import re
from collections.abc import Callable

_COMMENT = r"--[^\n]*|/\*.*?\*/|\{#.*?#\}|(?<!\S)# [^\n]*"
_STRING = r"'(?:[^'\\]|\\.)*+'|\$\$.*?\$\$"
_QUOTED = r'"(?:[^"\\]|\\.)*+"|`[^`]*+`'
_SPAN = re.compile(rf"(?P<comment>{_COMMENT})|(?P<string>{_STRING})|(?P<quoted>{_QUOTED})", re.S)
_BODY_OR_SPAN = re.compile(rf"(\$[a-zA-Z_]\w*\$).*?\1|{_STRING}|{_QUOTED}", re.S)
JINJA_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.S)


def with_text(sql: str, change: Callable[[str], str]) -> str:
    """Changes the strings and comments, and leaves the code alone."""
    return _SPAN.sub(lambda span: span[0] if span["quoted"] else change(span[0]), sql)


def without_comments(sql: str) -> str:
    """Blanks the comments out. The rest stays on its line."""
    return _SPAN.sub(lambda s: " " + "\n" * s[0].count("\n") if s["comment"] else s[0], sql)


def statements_in(sql: str) -> list[str]:
    """Splits at each `;` in the code, and leaves the comments out."""
    sql = without_comments(sql)
    code = _BODY_OR_SPAN.sub(lambda span: "_" * len(span[0]), sql)
    parts = (sql[part.start() : part.end()].strip() for part in re.finditer("[^;]+", code))
    return list(filter(None, parts))


def code_of(template: str, *, quotes_are_names: bool) -> str:
    """Returns only the keywords, names and numbers. Inside Jinja, any quotes make a string."""
    sql = JINJA_TAG.sub(lambda tag: _SPAN.sub(" ", tag[0]), template)

    def kept(span: re.Match[str]) -> str:
        is_name = quotes_are_names and span["quoted"] and span[0][1:-1].isidentifier()
        return span[0] if is_name else " "

    return _SPAN.sub(kept, sql)
