"""Keyed rows that the node holds while a browser sends the import's files one by one."""

import functools
import uuid

from pydantic import TypeAdapter

from app.core.errors import NotFound
from app.core.node import Node
from app.data.keyed_rows import KeyedRows, LocatedRow
from ml.files import write_atomically

_GONE = "The node no longer has the table. Start the import again."
_MENTIONS = TypeAdapter(list[LocatedRow])


class HeldTables:
    """On disk, for the node's other API processes. Pruning deletes forgotten ones after a day."""

    def __init__(self, node: Node) -> None:
        self._folder = node.held_tables
        self.get = functools.lru_cache(maxsize=4)(self._load)

    def hold(self, keyed: KeyedRows) -> str:
        table = uuid.uuid4().hex
        write_atomically(self._folder / table, _MENTIONS.dump_json(keyed.mentions))
        return table

    def release(self, table: str) -> KeyedRows:
        if not (self._folder / table).exists():
            raise NotFound(_GONE)
        keyed = self.get(table)
        (self._folder / table).unlink(missing_ok=True)
        return keyed

    def _load(self, table: str) -> KeyedRows:
        try:
            return KeyedRows(_MENTIONS.validate_json((self._folder / table).read_bytes()))
        except FileNotFoundError:
            raise NotFound(_GONE) from None
