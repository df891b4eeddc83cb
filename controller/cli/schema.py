"""`flowshift schema`"""

import json
from typing import Annotated

import typer


def schema(
    as_markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the manual's tables of keys instead.")
    ] = False,
) -> None:
    """Print the configuration's JSON Schema, for editors."""
    from flowshift.controller.config.json_schema import json_schema
    from flowshift.controller.config.reference import markdown

    print(markdown(json_schema()) if as_markdown else json.dumps(json_schema(), indent=2))
