"""What the SDK records, and where it sends it."""

from typing import Annotated, Literal

import msgspec

from turnprint_schemas.settings.kafka import KafkaSettings


class SdkSettings(KafkaSettings, kw_only=True):
    disabled: bool = False
    url: str = ""  # the collector's; with neither this nor `kafka`, that of the `turnprint up` in the data folder
    token: str = ""
    service: str = ""  # the program's name, unless given
    pipeline: str = ""
    capture: Literal["text", "hashes"] = "text"
    hash_key: str = ""  # for capture="hashes"; unless given, a key file in the data folder
    mask_pattern: str = ""  # a regular expression for further secrets
    spool_mb: Annotated[float, msgspec.Meta(gt=0)] = 512
    queue_mb: Annotated[float, msgspec.Meta(gt=0)] = 256
    exit_timeout: Annotated[float, msgspec.Meta(ge=0)] = 2.0  # seconds that an exiting process waits for delivery
    debug: bool = False  # log the SDK's own errors with their tracebacks
