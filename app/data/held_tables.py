"""Keyed rows that the node holds while a browser sends the import's files one by one."""

import functools
import uuid
from contextlib import suppress

from pydantic import TypeAdapter

from app.core.errors import NotFound
from app.core.node import Node
from app.data.keyed_rows import KeyedRows, LocatedRow
from ml.files import write_atomically
from ml.patients import patient_key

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

    def discard_naming(self, identifiers: set[str]) -> None:
        """The tables in which a row has one of these patient ids, accession numbers or UIDs."""
        keys = set(map(patient_key, identifiers))
        for file in self._folder.glob("?" * 32):
            with suppress(NotFound):
                for _, row in self._load(file.name).mentions:
                    named = row.patient, row.accession_number, row.study_instance_uid
                    if not keys.isdisjoint(map(patient_key, filter(None, named))):
                        file.unlink(missing_ok=True)
        self.get.cache_clear()

    def _load(self, table: str) -> KeyedRows:
        try:
            return KeyedRows(_MENTIONS.validate_json((self._folder / table).read_bytes()))
        except FileNotFoundError:
            raise NotFound(_GONE) from None
