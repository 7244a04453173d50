"""What the commands print with: errors, notes and JSON. Also the options that several share."""

import io
import sys
from typing import Annotated, Any

import msgspec
import typer

from dbt_obs_dagster.domain.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Project = Annotated[str | None, typer.Option(help="The dbt project, if several are recorded.")]
Target = Annotated[
    str | None, typer.Option(help="The dbt target. Default: the settings', or the last one run.")
]


class _UnreadPipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outlive_the_reader() -> None:
    """Drops further output and carries on when a reader such as `head` closes the pipe."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and stream is getattr(sys, f"__{name}__") and not stream.isatty():
            raw = _UnreadPipe(stream.fileno(), "w", closefd=False)
            text = io.TextIOWrapper(
                io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True
            )
            setattr(sys, name, text)


def say(*lines: str) -> None:
    print(printable("\n".join(lines)))


def complain(message: str) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr, flush=True)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
    print(msgspec.json.format(encoder.encode(value), indent=2).decode())
