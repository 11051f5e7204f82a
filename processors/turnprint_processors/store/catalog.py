"""The store's tables as ClickHouse describes them, so that a new table needs no change in the code for upkeep."""

import msgspec

from turnprint_schemas.migrations import table_names
from turnprint_schemas.stored import Reader


class Table(msgspec.Struct):
    name: str
    columns: list[str]
    texts: list[str]  # the columns that hold recorded text


def tables(reader: Reader) -> list[Table]:
    """Ours alone: the database may hold the user's tables too."""
    query = """
        SELECT table AS name, groupArray(c.name) AS columns, groupArrayIf(c.name, comment = 'text') AS texts
        FROM system.columns AS c WHERE database = currentDatabase() GROUP BY table ORDER BY table
    """
    ours = table_names()
    return [table for table in reader.rows(query, Table) if table.name in ours]
