"""Quicker ways to the same results, for what dbt does slowly in every run."""

import json
import sys


def name_callers_without_source():
    """dbt reads the source of every frame on the stack, once for each behaviour flag."""
    from dbt_common import behavior_flags

    def caller():
        frame = sys._getframe(1)
        while frame.f_globals is vars(behavior_flags):
            frame = frame.f_back
        return frame.f_globals["__name__"]

    behavior_flags.BehaviorFlagRendered._default_source = staticmethod(caller)


def dump_json_at_once():
    """Only `dumps` uses the encoder that is written in C."""
    json.dump = lambda value, file, **options: file.write(json.dumps(value, **options))


def compile_each_text_once(files):
    """dbt compiles a model's Jinja to parse it, and again to run it. The files are compiled now."""
    from dbt_common.clients.jinja import MacroFuzzEnvironment, get_template

    compile_text, compiled = MacroFuzzEnvironment.compile, {}

    def compile_once(environment, text, *rest, **named):
        if rest or named or not isinstance(text, str):
            return compile_text(environment, text, *rest, **named)
        if (key := (type(environment), text)) not in compiled:
            compiled[key] = compile_text(environment, text)
        return compiled[key]

    MacroFuzzEnvironment.compile = compile_once
    for file in files:
        get_template(file.read_text().strip(), {})


def make_json_schemas():
    """dbt makes one for each kind of node, config and YAML entry, when it first meets it."""
    from dbt.artifacts import resources
    from dbt.contracts.graph import nodes, unparsed

    for kind in ("Model", "GenericTest"):
        getattr(nodes, f"{kind}Node").json_schema()
    for kind in ("Model", "Test", "Source"):
        getattr(resources, f"{kind}Config").json_schema()
    for kind in ("SourceDefinition", "ModelUpdate"):
        getattr(unparsed, f"Unparsed{kind}").json_schema()
