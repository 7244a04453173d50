"""The names that dbt gives to the templates in profiles.yml and dbt_project.yml.

They are written out here because importing dbt takes seconds. A test compares them with dbt's.
"""

import datetime
import hashlib
import itertools
import json
import re
import threading
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import pytz  # type: ignore[import-untyped]
import yaml

from dbt_obs_dagster.settings.yaml_text import load_yaml

# A profile is read outside any one invocation, so these are the flags of a plain `dbt build`.
_FLAGS = {
    "CACHE_SELECTED_ONLY": False,
    "DEBUG": False,
    "EMPTY": False,
    "FAIL_FAST": False,
    "FULL_REFRESH": False,
    "INDIRECT_SELECTION": "eager",
    "INTROSPECT": True,
    "INVOCATION_COMMAND": "dbt build",
    "LOG_CACHE_EVENTS": False,
    "LOG_FORMAT": "default",
    "LOG_PATH": "logs",
    "NO_PRINT": None,
    "PARTIAL_PARSE": True,
    "PRINTER_WIDTH": 80,
    "QUIET": False,
    "SEND_ANONYMOUS_USAGE_STATS": False,
    "STATIC_PARSER": True,
    "STORE_FAILURES": False,
    "TARGET_PATH": None,
    "USE_COLORS": True,
    "USE_EXPERIMENTAL_PARSER": False,
    "VERSION_CHECK": True,
    "WARN_ERROR": None,
    "WARN_ERROR_OPTIONS": {"error": [], "warn": [], "silence": []},
    "WHICH": "build",
    "WRITE_JSON": True,
}


def base_context(profiles_dir: Path | None, dbt_version: str | None) -> dict[str, Any]:
    """Every name but `env_var`, `var` and `target`, which depend on the caller."""
    return {
        "dbt_version": dbt_version,
        "diff_of_two_dicts": _diff_of_two_dicts,
        "flags": SimpleNamespace(**_FLAGS, PROFILES_DIR=profiles_dir and str(profiles_dir)),
        "fromjson": lambda string, default=None: _tried(lambda: json.loads(string), default),
        "fromyaml": lambda value, default=None: _tried(lambda: load_yaml(value), default),
        "invocation_id": str(uuid.uuid4()),
        "local_md5": lambda value: hashlib.md5(value.encode(), usedforsecurity=False).hexdigest(),
        # dbt prints these messages itself, when it reads the same file.
        "log": lambda msg, info=False: "",
        "print": lambda msg: "",
        "modules": {
            "datetime": _members(datetime, ["date", "datetime", "time", "timedelta", "tzinfo"]),
            "itertools": _members(itertools, [n for n in dir(itertools) if n[0] != "_"]),
            "pytz": _members(pytz, pytz.__all__),
            "re": _members(re, re.__all__),
        },
        "return": _return,
        "run_started_at": datetime.datetime.now(pytz.utc),
        "set": lambda value, default=None: _tried(lambda: set(value), default),
        "set_strict": lambda value: set(value),
        "thread_id": threading.current_thread().name,
        "tojson": lambda value, default=None, sort_keys=False: _tried(
            lambda: json.dumps(value, sort_keys=sort_keys), default
        ),
        "toyaml": lambda value, default=None, sort_keys=False: _tried(
            lambda: yaml.safe_dump(value, sort_keys=sort_keys), default
        ),
        "zip": lambda *args, default=None: _tried(lambda: zip(*args, strict=False), default),
        # "Strict" means only that what cannot be iterated is an error. Lengths may differ.
        "zip_strict": lambda *args: zip(*args, strict=False),
    }


def _members(module: ModuleType, names: list[str]) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names}


def _tried(convert: Callable[[], Any], default: Any) -> Any:
    try:
        return convert()
    except (TypeError, ValueError, yaml.YAMLError):
        return default


def _return(data: Any) -> NoReturn:
    raise ValueError("dbt allows return() only in a macro.")


def _diff_of_two_dicts(
    dict_a: Mapping[str, list[str]], dict_b: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """What the first has and the second lacks, whatever the case."""
    others = {key.casefold(): {v.casefold() for v in values} for key, values in dict_b.items()}
    difference = {}
    for key, values in dict_a.items():
        left = [value for value in values if value.casefold() not in others.get(key.casefold(), ())]
        if left or key.casefold() not in others:
            difference[key] = left
    return difference
