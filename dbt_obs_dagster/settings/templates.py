"""Renders the Jinja in profiles.yml and dbt_project.yml, as dbt does."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt_obs_dagster.domain.secret_values import SECRET_PREFIX

if TYPE_CHECKING:
    from jinja2 import Environment

_OPENING = re.compile(r"\{[{%#]")
# dbt hides a secret from the template behind this text, and puts it back afterwards. So a filter
# has no effect on a secret, and we must not apply it either.
_STAND_IN = "$$$DBT_SECRET_START$$${}$$$DBT_SECRET_END$$$"
_NO_DEFAULT = object()


class UnsetError(Exception):
    pass


class _Literal(str):
    """Text that is read as a Python literal, but only if it is the template's whole output."""

    kinds: tuple[type, ...] = ()


class _Bool(_Literal):
    kinds = (bool,)


class _Number(_Literal):
    kinds = (int, float)


def is_template(text: str) -> bool:
    return bool(_OPENING.search(text))


@cache
def jinja() -> "Environment":
    """Jinja with dbt's extensions and filters."""
    from jinja2.nativetypes import NativeCodeGenerator
    from jinja2.sandbox import SandboxedEnvironment

    environment = SandboxedEnvironment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
    # With this generator, an expression yields its value and not its text.
    environment.code_generator_class = NativeCodeGenerator
    environment.filters |= {
        "as_bool": _Bool,
        "as_native": _Literal,
        "as_number": _Number,
        "as_text": lambda value: str(value),
        "is_list": lambda value: isinstance(value, list),
    }
    return environment


def render(
    template: str,
    environ: Mapping[str, str],
    given_vars: Mapping[str, Any],
    *,
    profiles_dir: Path | None = None,
    dbt_version: str | None = None,
    target: Mapping[str, Any] | None = None,
) -> Any:
    """Returns the template's value. Only dbt_project.yml is given a `target`."""
    from dbt_obs_dagster.settings.template_context import base_context

    secrets = {}

    def env_var(var: str, default: Any = None) -> Any:
        if default is None and var not in environ:
            raise UnsetError(var)
        if var in environ and var.startswith(SECRET_PREFIX):
            secrets[_STAND_IN.format(var)] = environ[var]
            return _STAND_IN.format(var)
        return environ.get(var, default)

    def var(var_name: str, default: Any = _NO_DEFAULT) -> Any:
        if var_name not in given_vars and default is not _NO_DEFAULT:
            return default
        value = given_vars[var_name]
        # A var's own value may be a template, whose result is always text.
        return "".join(map(str, outputs(value))) if isinstance(value, str) else value

    def outputs(text: str) -> list[Any]:
        return list(jinja().from_string(text).generate(context))

    var.has_var = given_vars.__contains__  # type: ignore[attr-defined]
    names = base_context(profiles_dir, dbt_version) | {"env_var": env_var, "var": var}
    if target is not None:
        names["target"] = target
    context = names | {"builtins": names}
    context["context"] = context

    value = _joined(outputs(template))
    for stand_in, secret in secrets.items() if isinstance(value, str) else ():
        value = value.replace(stand_in, secret)
    return value


def _joined(outputs: list[Any]) -> Any:
    if len(outputs) != 1:
        return "".join(map(str, outputs))
    [output] = outputs
    if not isinstance(output, _Literal):
        return output
    value = str(output)
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(value)
    if output.kinds and type(value) not in output.kinds:
        raise ValueError("The value is not of the type that its filter names.")
    return value
