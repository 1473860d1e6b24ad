"""The local copies of a store that is in the cloud."""

from pydantic import PositiveFloat

from filmgate.config.section import Section


class CacheConfig(Section):
    """Where the work folder is on Cloud Storage, parts are streamed through a cache in the folder `TMPDIR`."""

    gigabytes: PositiveFloat = 50
    """The most that each process keeps."""
