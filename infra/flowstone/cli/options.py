"""Flags that several commands share."""

from typing import Annotated

import typer

Broker = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="An existing Kafka. Default: FLOWSTONE_BROKER, or a local one."),
]
Storage = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="A folder or s3:// URL. Default: FLOWSTONE_STORAGE, or the home."),
]
