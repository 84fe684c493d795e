"""Sharing a run's recordings out among several runs that do not talk to each other."""

import hashlib
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer


@dataclass(frozen=True)
class Shard:
    index: int
    count: int

    def takes(self, place: Path) -> bool:
        """By a recording's place alone, so that neither the mount point nor files that come and go move it."""
        name = unicodedata.normalize("NFC", place.as_posix())  # macOS lists accents as separate characters.
        return int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()) % self.count == self.index


def _parse(text: str) -> Shard:
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not found or int(found[1]) >= int(found[2]):
        raise typer.BadParameter(f"{text!r} is not I/N with I from 0 to N-1. Four shards are 0/4, 1/4, 2/4 and 3/4.")
    return Shard(int(found[1]), int(found[2]))


ShardOption = Annotated[
    Shard | None,
    typer.Option(
        metavar="I/N", parser=_parse, help="Do only share I of N, from 0. All shards get the same IN and OUT."
    ),
]
