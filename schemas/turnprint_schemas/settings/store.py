"""How every role reaches ClickHouse."""

from turnprint_schemas.settings.base import Settings


class StoreSettings(Settings, kw_only=True):
    clickhouse: str = ""  # http[s]://USER:PASSWORD@HOST:PORT/DATABASE; by default the store of a running `turnprint up`
    clickhouse_ca_file: str = ""
    clickhouse_cert_file: str = ""
    clickhouse_key_file: str = ""
    clickhouse_cluster: str = ""  # a new database is replicated over this cluster
