"""How every role reaches Kafka."""

from typing import Literal

from turnprint_schemas.settings.base import Settings


class KafkaSettings(Settings, kw_only=True):
    kafka: str = ""  # host:port, several with commas
    kafka_security: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str = ""
    kafka_password: str = ""
    kafka_ca_file: str = ""
    kafka_cert_file: str = ""
    kafka_key_file: str = ""
