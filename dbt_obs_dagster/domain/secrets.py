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

_PASSWORD_IN_URL = re.compile(r"://[^\s:/@]*:([^\s/]+)@")

# A variable's name only suggests that it is a secret, so short values are not masked: masking `1`
# or `true` would wreck every message.
_MIN_GUESSED_LENGTH = 6

# The fields of dbt's artifacts that are structure: names, times, ids, and words from a fixed list.
# With a secret such as `443` or `postgres`, masking them would break the record, and they reveal
# nothing by happening to contain it.
_STRUCTURE = frozenset(
    """access adapter_type alias at attached_node batch_results checksum child_map database
    dbt_schema_version dbt_version depends_on event fqn group group_map identifier invocation_id
    job_id language latest_version materialized name node_id original_file_path package_name
    parent_map path period project_id project_name query_id relation_name resource_type schema
    severity source_name status tags target thread_id unique_id version which""".split()  # noqa: SIM905
)
_TIME_SUFFIX = "_at"
# Users choose the keys below these fields, so a key there does not show that its value is
# structure.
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
    def of(
        cls,
        environ: Mapping[str, str],
        from_profile: Iterable[str] = (),
        dotenv: Mapping[str, str] | None = None,
    ) -> "Scrubber":
        variables = [*environ.items(), *(dotenv or {}).items()]
        declared = [value for name, value in variables if name.startswith("DBT_ENV_SECRET")]
        guessed = [value for name, value in variables if is_secret_name(name)]
        guessed += [found for _, value in variables for found in _PASSWORD_IN_URL.findall(value)]
        long_enough = [v for v in (*guessed, *from_profile) if len(v) >= _MIN_GUESSED_LENGTH]
        return cls([*declared, *long_enough])

    def text(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return text

    def document(self, document: Any) -> Any:
        """Returns a dbt artifact with secrets masked in its text, and its structure unchanged."""
        if not self.secrets:
            return document
        encoded = json.dumps(document)
        if any(json.dumps(secret)[1:-1] in encoded for secret in self.secrets):
            return self._masked(document, is_free_form=False)
        return document

    def _masked(self, value: Any, *, is_free_form: bool) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._masked(item, is_free_form=is_free_form) for item in value]
        if isinstance(value, dict):
            return {
                key: item
                if not is_free_form and _is_structure(key, item)
                else self._masked(item, is_free_form=is_free_form or key in _FREE_FORM)
                for key, item in value.items()
            }
        # A secret that was given as a var can arrive as a number.
        return MASK if is_free_form and str(value) in self.secrets else value


def _is_structure(key: str, value: object) -> bool:
    # A column may be called `name` or `created_at`, and its entry must still be searched for
    # secrets.
    is_column = isinstance(value, dict) and "description" in value
    return (key in _STRUCTURE or key.endswith(_TIME_SUFFIX)) and not is_column
