"""`flowshift schema`"""

import json
from typing import Annotated

import typer


def schema(
    as_markdown: Annotated[
        bool,
        typer.Option(
            "--markdown", help="Print the reference of all keys as Markdown tables instead."
        ),
    ] = False,
) -> None:
    """Print the configuration's JSON Schema.

    An editor can use it to complete keys, show their descriptions and mark mistakes.

    Example: flowshift schema > flowshift.schema.json
    """
    from flowshift.controller.config.json_schema import json_schema
    from flowshift.controller.config.reference import markdown

    print(markdown(json_schema()) if as_markdown else json.dumps(json_schema(), indent=2))
