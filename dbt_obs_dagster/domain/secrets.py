"""Keeps secrets out of everything that is stored or shown."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import filterfalse
from typing import Any
from urllib.parse import quote

from dbt_obs_dagster.domain.row_values.vocabulary import is_common
from dbt_obs_dagster.domain.secret_values import declared_secrets, secrets_in
from dbt_obs_dagster.domain.sql_spans import code_of, with_text, without_comments
from dbt_obs_dagster.domain.text import digest

MASK = "*****"
# Takes the place of a mask in a name, so that the name is still one word.
MASKED = "_masked_"

# A secret this short, such as `abc` or `4711`, is often a part of a word or number by chance.
_SHORT = re.compile(r".{1,3}|[a-zA-Z]{4,5}|\d{4,5}")
_EVERYDAY = frozenset({"password", "secret", "admin"})
_AS_A_VALUE = r"""(?<==)WORD(?!\w)|(?:^|(?<=[':])|(?<=: )|(?<=: "))WORD(?=$|['",;}@&\n])"""
# What a person might call a column or write as a number, unlike a generated token.
_LIKE_CODE = re.compile(r"[a-zA-Z_]+\d{0,2}|\d{1,6}")
# An error shows a long line of SQL with its ends cut off, even in the middle of a secret.
_EXCERPT = re.compile(r"(LINE \d+: +)(\.\.\.)?(.*?)(\.\.\.)?$", re.MULTILINE)
_LEAST_CUT = 3

# The fields of dbt's artifacts that are structure: names, times, ids, and words from a fixed list.
# With a secret such as `443` or `postgres`, masking them would break the record, and they reveal
# nothing by happening to contain it.
_NAMES = frozenset(
    """alias column_name database event_time identifier name package_name relation_name schema
    source_name unique_key""".split()  # noqa: SIM905
)
_STRUCTURE = _NAMES | frozenset(
    """access adapter_type at attached_node batch_results checksum child_map dbt_schema_version
    dbt_version depends_on event fqn group group_map incremental_strategy invocation_id job_id
    language latest_version materialized node_id original_file_path parent_map patch_path path
    period project_id project_name query_id resource_type severity status tags target thread_id
    unique_id version which""".split()  # noqa: SIM905
)
_TIME_SUFFIX = "_at"
# Users choose the keys below these fields, so a key there does not show that its value is
# structure.
_FREE_FORM = frozenset({"meta", "vars", "env", "kwargs"})
_TEMPLATES = frozenset({"raw_code", "raw_sql", "macro_sql"})
_SQL = _TEMPLATES | {"compiled_code", "compiled_sql", "sql", "where", "loaded_at_field", "filter"}


class Scrubber:
    def __init__(
        self,
        secrets: Iterable[str] = (),
        words: Iterable[str] = (),
        everyday: Iterable[str] = (),
        names: Iterable[str] = (),
    ) -> None:
        """`secrets` are masked wherever they occur, and `words` where they stand alone.

        `everyday` ones are masked only where they are given as a value. Messages are full of them,
        and a mask in every place would give the secret away.

        `names` are those that the project also uses as names in its SQL.
        """
        self.secrets = _longest_first(secrets)
        self.words = _longest_first(words)
        self.everyday = _longest_first(everyday)
        self.names = frozenset(names)

    @property
    def kinds(self) -> list[list[str]]:
        """The arguments from which another process can make this scrubber."""
        return [self.secrets, self.words, self.everyday]

    @classmethod
    def of(cls, *environments: Mapping[str, str]) -> "Scrubber":
        declared = declared_secrets(*environments)
        return cls().including(declared, anywhere=True).with_values(*environments)

    def with_values(self, *mappings: Mapping[str, object]) -> "Scrubber":
        """Adds the secrets among variables, vars or a macro's arguments."""
        return self.including(secret for values in mappings for secret in secrets_in(values))

    def including(self, secrets: Iterable[str], *, anywhere: bool = False) -> "Scrubber":
        given = {secret for secret in secrets if secret.strip().strip("*")} - {*self.secrets}
        if anywhere:
            return self | Scrubber(_forms(given))
        everyday = {s for s in given if s in _EVERYDAY or (s.islower() and is_common(s))}
        short = set(filter(_SHORT.fullmatch, given - everyday))
        return self | Scrubber(_forms(given - everyday - short), _forms(short), everyday)

    def in_plain_sight(self, values: Iterable[str]) -> "Scrubber":
        """Treats a secret that equals one of these public values as an everyday word."""
        return self | Scrubber(everyday=self._all.intersection(values))

    def __or__(self, other: "Scrubber") -> "Scrubber":
        everyday = {*self.everyday, *other.everyday}
        secrets, words = {*self.secrets, *other.secrets}, {*self.words, *other.words}
        return Scrubber(secrets - everyday, words - everyday, everyday, self.names | other.names)

    @cached_property
    def _all(self) -> set[str]:
        return {secret for kind in self.kinds for secret in kind}

    def text(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        if self.secrets and "LINE " in text:
            text = _EXCERPT.sub(self._without_cut_secrets, text)
        if any(word in text for word in self.words + self.everyday):
            return self._word_pattern.sub(MASK, text)
        return text

    def _without_cut_secrets(self, line: re.Match[str]) -> str:
        start, cut_before, sql, cut_after = line.groups("")
        for secret in self.secrets:
            if cut_before and cut_after and sql in secret:
                sql = MASK
            sizes = range(len(secret), _LEAST_CUT - 1, -1)
            if cut_before and (n := next((n for n in sizes if sql.startswith(secret[-n:])), 0)):
                sql = MASK + sql[n:]
            if cut_after and (n := next((n for n in sizes if sql.endswith(secret[:n])), 0)):
                sql = sql[:-n] + MASK
        return start + cut_before + sql + cut_after

    @cached_property
    def _word_pattern(self) -> re.Pattern[str]:
        alone = [rf"(?:(?<!\w)|(?<=\\[nt])){re.escape(word)}(?!\w)" for word in self.words]
        given = [_AS_A_VALUE.replace("WORD", re.escape(word)) for word in self.everyday]
        return re.compile("|".join(alone + given))

    def found_in(self, text: str) -> set[str]:
        """The secrets that would be masked in `text`."""
        return {s for s in self._all if s in text and self._only({s}).text(text) != text}

    def without_chance_ones(self) -> "Scrubber":
        """Leaves out the secrets that any large text holds by chance."""
        return Scrubber(filterfalse(_SHORT.fullmatch, self.secrets), self.words)

    def _only(self, chosen: set[str]) -> "Scrubber":
        return Scrubber(*(chosen.intersection(kind) for kind in self.kinds))

    def sql(self, sql: str) -> str:
        """Masks SQL, but leaves a name that merely equals a secret, so that the SQL still works."""
        if not (self.names or self.everyday):
            return self.text(sql)
        return with_text(self._beside_names.text(sql), self.text)

    @cached_property
    def _beside_names(self) -> "Scrubber":
        return self._only(self._all - self.names - set(self.everyday))

    def knowing(self, artifact: Mapping[str, Any], *, quotes_make_strings: bool) -> "Scrubber":
        """Learns which secrets are also names, or parts of names, in one of dbt's artifacts."""
        if not (unsettled := self._held_by(artifact) - set(self.everyday)):
            return self
        names = set(self.names)
        for key, text, entry in _named_texts(artifact):
            if not any(secret in text for secret in unsettled):
                continue
            if key in _NAMES:
                found = self.found_in(text)
            else:
                is_sql = not quotes_make_strings and entry.get("language") != "python"
                code = code_of(text, quotes_are_names=is_sql)
                found = set(filter(_LIKE_CODE.fullmatch, self.found_in(code)))
            names |= found
            if not (unsettled := unsettled - found):
                break
        return self | Scrubber(names=names)

    def document(self, document: Any) -> Any:
        """Returns a dbt artifact with secrets masked in its text, and its structure unchanged."""
        return self._masked(document, "") if self._held_by(document) else document

    def values(self, values: dict[str, Any]) -> Any:
        """Masks vars, or a macro's arguments."""
        masked = self._masked(values, "", is_free_form=True)
        return {self.text(key) if ":" in str(key) else key: v for key, v in masked.items()}

    def _held_by(self, document: Any) -> set[str]:
        if not self._all:
            return set()
        encoded = json.dumps(document)
        return {secret for secret in self._all if json.dumps(secret)[1:-1] in encoded}

    def _masked(self, value: Any, key: str, *, is_free_form: bool = False) -> Any:
        if isinstance(value, str):
            masked = self.sql(value) if key in _SQL and not is_free_form else self.text(value)
            if key in _TEMPLATES and masked != value:
                # Without it, an edit from one secret to another would look like no edit at all.
                return f"{masked}{{# masked {digest(value)[:4]} #}}"
            return masked
        if isinstance(value, list):
            return [self._masked(item, key, is_free_form=is_free_form) for item in value]
        if isinstance(value, dict):
            return {
                name: item
                if not is_free_form and _is_structure(name, item)
                else self._masked(item, name, is_free_form=is_free_form or name in _FREE_FORM)
                for name, item in value.items()
            }
        # A secret that was given as a var can arrive as a number.
        return MASK if is_free_form and str(value) in self._all else value


def has_mask(sql: str) -> bool:
    """Whether stored SQL may differ from what dbt ran, other than in a comment."""
    return MASK in sql and MASK in without_comments(sql)


def parseable(sql: str) -> str:
    """Puts a number or a name where stored SQL has a mask, so that it can be analysed."""
    if MASK not in sql:
        return sql
    alone = rf"(?<![\w.\"`*]){re.escape(MASK)}(?![\w.\"`*(])"
    return re.sub(alone, "0", without_comments(sql)).replace(MASK, MASKED)


def _longest_first(secrets: Iterable[str]) -> list[str]:
    return sorted(set(filter(str.strip, secrets)), key=lambda secret: (-len(secret), secret))


def _forms(secrets: Iterable[str]) -> Iterator[str]:
    """Yields each secret as it is, and as JSON, Python, SQL or YAML, and a URL escape it."""
    for secret in secrets:
        yield from (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1])
        yield from (secret.replace("'", "''"), quote(secret, safe="", errors="replace"))
        # dbt indents the lines of an error, so those of a private key no longer follow each other.
        yield from (line for line in map(str.strip, secret.splitlines()) if len(line) >= 20)


def _is_structure(key: str, value: object) -> bool:
    # A column may be called `name` or `created_at`, and its entry must still be searched for
    # secrets.
    is_column = isinstance(value, dict) and "description" in value
    return (key in _STRUCTURE or key.endswith(_TIME_SUFFIX)) and not is_column


def _named_texts(value: Any) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Yields each name and each template in an artifact, between its key and its entry."""
    if isinstance(value, list):
        for item in value:
            yield from _named_texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, str):
                if key in _NAMES or key in _TEMPLATES:
                    yield key, item, value
            elif key not in _FREE_FORM:
                yield from _named_texts(item)
