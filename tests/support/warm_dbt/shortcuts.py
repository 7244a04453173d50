"""Quicker ways to the same results, for two things that dbt does slowly in every run."""

import json
import sys


def _caller_of_behavior():
    """dbt reads the source of every frame on the stack for this, once for each behaviour flag."""
    frame = sys._getframe(1)
    while frame.f_globals["__name__"] == "dbt_common.behavior_flags":
        frame = frame.f_back
    return frame.f_globals["__name__"]


def _dump_at_once(value, file, **options):
    """Only `dumps` uses the encoder that is written in C."""
    file.write(json.dumps(value, **options))


def take():
    from dbt_common.behavior_flags import BehaviorFlagRendered

    BehaviorFlagRendered._default_source = staticmethod(_caller_of_behavior)
    json.dump = _dump_at_once
