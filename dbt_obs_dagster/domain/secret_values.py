"""Decides which values are secrets, from the names that they are given under."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

# dbt masks the value of such a variable in its own log, wherever it occurs.
SECRET_PREFIX = "DBT_ENV_SECRET"

_SECRET_WORD = (
    r"(?:(?:secret|token|password|passwd|passphrase|webhook|heartbeat_url)(?![a-z])"
    r"|(?<![a-z])(?:pass|pgpass|pwd|pw)$|(?:private|api|access|account)_?key"
    r"|connection_string|keyfile_json)"
)
_SECRET_NAME = re.compile(_SECRET_WORD, re.IGNORECASE)
_ENDS_IN_SECRET = re.compile(rf"{_SECRET_WORD}$", re.IGNORECASE)
_NOT_THE_SECRET_ITSELF = re.compile(
    r"_(path|file|dir|uri|endpoint|type|name|columns?|fields?|tables?|schema|database|source"
    r"|identifier|prefix|symbol|enabled|mode|method|ttl|timeout|length)$",
    re.IGNORECASE,
)
# These name a secret only with a value that looks like one. Many a key is a column.
_MAYBE_SECRET_NAME = re.compile(r"(?<![a-z])(key|pat|salt|sig|signature|credentials?)$", re.I)
_KEY_OF_A_TABLE = re.compile(
    r"(unique|primary|foreign|surrogate|natural|business|partition|sort|dist|cluster|join|merge"
    r"|date|public)_key$",
    re.IGNORECASE,
)
_LIKE_A_COLUMN = re.compile(r"[a-z]+(_[a-z]+)+")
# Such a value turns something on or off, as in USE_TOKEN=true.
_SWITCHES = frozenset({"true", "false", "yes", "no", "on", "off", "none", "null", "0", "1"})

_PASSWORD_IN_URL = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
# A part of a connection string, or a parameter of a URL.
_ASSIGNMENT = re.compile(r"(?<![\w-])(\w+)=([^\s&;'\"]+)")
# The default that a template gives a var or a variable. In a manifest, its quotes may be escaped.
_DEFAULT = re.compile(
    r"""var\(\s*\\?['"](\w+)\\?['"]\s*,\s*(?:default\s*=\s*)?\\?['"]([^'"\\{]+)\\?['"]\s*\)"""
)
# A name in YAML, and the rest of its line.
_YAML_ENTRY = re.compile(r"(?=(?P<name>(?<!\w)\w+)['\"]?[ \t]*:(?P<value>.*))")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET_ITSELF.search(name)


def declared_secrets(*environments: Mapping[str, str]) -> set[str]:
    return {v for env in environments for name, v in env.items() if name.startswith(SECRET_PREFIX)}


def credential(value: str) -> Iterator[str]:
    """Yields a value that is known to be a secret, and the passwords inside it."""
    yield value.strip()
    yield from _inside(value)


def secrets_in(values: Mapping[str, object]) -> Iterator[str]:
    """Yields the secrets among environment variables, dbt vars or a profile's settings."""
    for key, value in values.items():
        name, colon, glued = str(key).partition(":")
        # YAML reads `{token:abc}`, with no space, as a name that has no value.
        yield from _secrets(name, glued if colon and value is None else value)


def secret_defaults(templates: str) -> Iterator[str]:
    """Yields the secrets that code falls back on, as in `env_var('API_KEY', 'abc123')`."""
    for name, default in set(_DEFAULT.findall(templates)):
        yield from _secrets(name, default)


def secrets_in_broken_yaml(text: str) -> Iterator[str]:
    """dbt quotes the lines around an error in YAML, and so each line is read by itself."""
    below = None
    for line in text.splitlines():
        indent = len(line) - len(line.lstrip())
        if below is not None and indent > below:
            yield line.strip()
            continue
        below = None
        for name, typed in _YAML_ENTRY.findall(line):
            if is_secret_name(name) and typed.strip()[:1] in ("", "|", ">"):
                below = indent
            elif "{{" not in typed:
                for value in (typed, re.split(r"[,}]| #", typed)[0]):
                    yield from _secrets(name, value.strip().strip("'\""))


def _secrets(name: str, value: object) -> Iterator[str]:
    is_named = is_secret_name(name)
    is_surely_named = is_named and bool(_ENDS_IN_SECRET.search(name))
    if isinstance(value, dict):
        yield from secrets_in(value)
        # Most of a service account's key file is public, such as the name of its project.
        if is_surely_named and name != "keyfile_json":
            yield from _secrets(name, list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(name if is_surely_named else "", item)
    elif isinstance(value, str | int | float):
        text = str(value).strip()
        is_setting = text.lower() in _SWITCHES or (
            text.isdigit() and len(text) < 6 and not is_surely_named
        )
        # The shell's PWD is a folder.
        is_setting |= name == "PWD" and text.startswith("/")
        is_secret = (is_named and not is_setting) or _looks_like_a_key(name, text)
        yield from credential(text) if is_secret else _inside(text)


def _looks_like_a_key(name: str, text: str) -> bool:
    if not _MAYBE_SECRET_NAME.search(name) or _KEY_OF_A_TABLE.search(name):
        return False
    is_column = not name.isupper() and _LIKE_A_COLUMN.fullmatch(text)
    is_file = text.startswith(("/", "~", "./")) and "." in text
    return len(text) >= 8 and len(text.split()) == 1 and not (is_column or is_file)


def _inside(text: str) -> Iterator[str]:
    for password in _PASSWORD_IN_URL.findall(text):
        yield from (password, unquote(password))
    for name, value in _ASSIGNMENT.findall(text):
        if is_secret_name(name) or _looks_like_a_key(name, value):
            yield from _secrets(name, value)
