"""Renders the Jinja in profiles.yml and dbt_project.yml, as dbt does."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

_ONE_EXPRESSION = re.compile(r"\{\{((?:(?!\}\}).)*)\}\}", re.DOTALL)


class UnsetError(Exception):
    pass


def render(template: str, environ: Mapping[str, str], given_vars: Mapping[str, Any]) -> Any:
    from jinja2.sandbox import SandboxedEnvironment

    def env_var(var: str, default: Any = None) -> Any:
        if default is None and var not in environ:
            raise UnsetError(var)
        return environ.get(var, default)

    def native(value: Any) -> Any:
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(str(value))
        return value

    jinja = SandboxedEnvironment()
    jinja.filters |= dict.fromkeys(("as_number", "as_bool", "as_native"), native) | {"as_text": str}
    names = {
        "env_var": env_var,
        "var": lambda name, *default: given_vars[name] if name in given_vars else default[0],
        "fromjson": json.loads,
        "fromyaml": yaml.safe_load,
    }
    if whole := _ONE_EXPRESSION.fullmatch(template.strip()):
        return jinja.compile_expression(whole[1].strip("-"))(**names)
    return jinja.from_string(template).render(**names)
