"""Masks whatever in an error is not known to be something other than a row's value.

Each warehouse quotes values in its own ways, and a function can raise a value with no quotes at
all. So a word stays only if errors commonly use it, or the project's own code has it.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from dbt_obs_dagster.domain.row_values import harmless
from dbt_obs_dagster.domain.row_values.vocabulary import is_common
from dbt_obs_dagster.domain.secrets import MASK

HINT = f"({MASK} may hide a row's value. `dbt-obs logs` has dbt's own text.)"
# An error can quote a whole document.
_MOST_CHARACTERS = 20_000

_WORD = r"""[^\s,;=()\[\]{}"'`]+(?:'[a-z]+)?"""
_QUOTED = r"""(?<!\w)(?:"(?:[^"]|"(?=\w))*+"|'(?:[^']|'(?=\w))*+'|`[^`]*`)(?!\w)"""
# Everything after these is a value, whatever words it has.
_BEFORE_VALUES = re.compile(r"(?i)\)=\(|\brow contains \(|\b(?:values?|original line): ")
_NAME = re.compile(r"[^\W\d][\w$]*(?:\.[^\W\d][\w$]*)*")
_EXCERPT = re.compile(r"\s*(?:LINE \d+|QUERY): +(?:\.\.\.)?(.*?)(?:\.\.\.)?\s*")
_MASKS = re.compile(r"\*{5}(?:[ ,]+\*{5})+")


def without_logs(error: str) -> str:
    """For the masked error of a run whose log is not kept."""
    return error.replace(HINT, f"({MASK} may hide a row's value.)")


@dataclass(frozen=True)
class Origin:
    """What is known of the node, or the command, that an error came from."""

    # The SQL that it compiled to and that it sent.
    sql: str = ""
    has_queried: bool = True
    # The manifest, which has the text of the errors that the project's macros raise.
    project: bytes = b""

    def masked(self, error: str) -> str:
        """Masks an error of dbt's, and says where the whole of it is."""
        masked = error if error.endswith(HINT) else self.without_values(error)
        return error if masked == error else f"{masked.rstrip()}\n{HINT}"

    def without_values(self, error: str) -> str:
        # A seed or a Python model can handle rows without any statement.
        has_read_nothing = not self.has_queried and not re.search(r"\.(py|csv)\)", error)
        lines, is_harmless, kind, is_first = [], False, None, True
        for line in error[:_MOST_CHARACTERS].split("\n"):
            if header := harmless.HEADER.fullmatch(line):
                kind, is_first = header["kind"], True
                is_harmless = has_read_nothing
            elif line.strip():
                if kind and not line[0].isspace():
                    kind, is_harmless = None, False
                is_harmless |= is_first and bool(harmless.WHOLE_ERROR.match(line))
                # A hook's error has no header, and begins on the line after this one.
                is_first &= line.rstrip().endswith(" failed, error:")
                line = line if is_harmless else self._line(line, is_jinja=kind == "Compilation")
            lines.append(line)
        return "\n".join(lines)

    def _line(self, line: str, *, is_jinja: bool) -> str:
        excerpt = _EXCERPT.fullmatch(line)
        if harmless.WHOLE_LINE.fullmatch(line) or (excerpt and excerpt[1] in self.sql):
            return line
        rest = ""
        if values := _BEFORE_VALUES.search(line):
            line, rest = line[: values.end()], line[values.end() :]
            rest = rest if self._is_in_sql(rest.strip("'\". ")) else MASK + ")" * (line[-1] == "(")
        masked = self._parts.sub(lambda part: self._part(part, is_jinja=is_jinja), line)
        return _MASKS.sub(MASK, masked) + rest

    def _part(self, part: re.Match[str], *, is_jinja: bool) -> str:
        if part["known"]:
            return part[0]
        text = part[0][1:-1] if part["quoted"] else part[0].rstrip(".:!?")
        start = part.start() + bool(part["quoted"])
        before = part.string[max(start - 30, 0) : start]
        is_name = _NAME.fullmatch(text) and harmless.BEFORE_A_NAME.search(before)
        if (
            is_name
            or self._is_in_sql(text)
            or (not part["quoted"] and all(map(is_common, re.split("[-/]", text))))
            or (is_jinja and self._is_in_project(text))
        ):
            return part[0]
        return part[0].replace(text, MASK, 1)

    def _is_in_sql(self, text: str) -> bool:
        """Whether it is punctuation, or a name or a string in the SQL."""
        if not any(map(str.isalnum, text)) or text in self._strings:
            return True
        return bool(_NAME.fullmatch(text)) and self._names.issuperset(text.lower().split("."))

    def _is_in_project(self, text: str) -> bool:
        word = text.encode(errors="replace")
        alone = rb"(?:(?<!\w)|(?<=\\n))" + re.escape(word) + rb"(?!\w)"
        is_word = any(map(str.isalpha, text))
        return is_word and word in self.project and bool(re.search(alone, self.project))

    @cached_property
    def _names(self) -> set[str]:
        return set(re.findall(r"[\w$]+", self.sql.lower()))

    @cached_property
    def _strings(self) -> set[str]:
        found = re.findall(r"'((?:[^'\n]|'')*+)'", self.sql)
        return {text.replace("''", "'").strip() for text in found} - {""}

    @cached_property
    def _parts(self) -> re.Pattern[str]:
        sentences = sorted((text for text in self._strings if " " in text), key=len, reverse=True)
        own = [rf"(?<!\S){re.escape(text)}(?!\S)" for text in sentences[:200]]
        known = "|".join([*own, harmless.PART])
        return re.compile(rf"(?P<known>{known})|(?P<quoted>{_QUOTED})|{_WORD}")
