"""Keeps secrets out of everything that is stored or shown."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "*****"

_SECRET_NAME = re.compile(
    r"(secret|token|password|passwd|passphrase|webhook|heartbeat_url)(?![a-z])"
    r"|(^|_)pass$|_pwd$|(private|api|access)_?key|keyfile_json",
    re.IGNORECASE,
)
_NOT_THE_SECRET_ITSELF = re.compile(r"_(path|file|dir|uri|endpoint|type)$", re.IGNORECASE)

# A name alone is a guess, and masking a value such as `1` or `true` would wreck every message.
_MIN_GUESSED_LENGTH = 6

# Artifact fields that identify things. With a password such as `postgres`, masking them
# would break the graph, and they reveal nothing by being equal to it.
_IDENTIFIERS = frozenset(
    """adapter_type alias attached_node child_map database dbt_schema_version dbt_version
    depends_on fqn group identifier invocation_id materialized name node_id original_file_path
    package_name parent_map path project_name relation_name resource_type schema source_name
    status tags target unique_id which event at""".split()  # noqa: SIM905
)
# Users choose the keys below these, so a key there proves nothing about its value.
_FREE_FORM = frozenset({"meta", "vars", "env", "kwargs"})


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET_ITSELF.search(name)


class Scrubber:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        plain = {secret for secret in secrets if secret.strip()}
        # A secret inside JSON or Python text that is itself quoted in a message is escaped.
        escaped = {form[1:-1] for secret in plain for form in (json.dumps(secret), repr(secret))}
        self.secrets = sorted(plain | escaped, key=lambda secret: (-len(secret), secret))

    @classmethod
    def of(cls, environ: Mapping[str, str], from_profile: Iterable[str] = ()) -> "Scrubber":
        declared = [value for name, value in environ.items() if name.startswith("DBT_ENV_SECRET")]
        guessed = [value for name, value in environ.items() if is_secret_name(name)]
        long_enough = [v for v in (*guessed, *from_profile) if len(v) >= _MIN_GUESSED_LENGTH]
        return cls([*declared, *long_enough])

    def text(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return text

    def document(self, document: Any) -> Any:
        """A JSON document with secrets masked in everything but its identifiers."""
        if not self.secrets:
            return document
        encoded = json.dumps(document)
        if any(json.dumps(secret)[1:-1] in encoded for secret in self.secrets):
            return self._walk(document, _IDENTIFIERS)
        return document

    def _walk(self, value: Any, spared: frozenset[str]) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._walk(item, spared) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: item
            # A column called `name` is a mapping to look into, not an identifier.
            if key in spared and not (isinstance(item, dict) and "description" in item)
            else self._walk(item, frozenset() if key in _FREE_FORM else spared)
            for key, item in value.items()
        }
