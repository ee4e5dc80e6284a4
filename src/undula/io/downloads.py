"""Files that belong to others, and so are fetched on first use and kept in a cache."""

import os
from dataclasses import dataclass
from pathlib import Path

from undula.model.errors import InputError

_TIMEOUT_S = 15


@dataclass(frozen=True)
class Published:
    """A file at a fixed address, with the checksum of its content."""

    name: str
    url: str
    sha256: str


TIERPSY_256 = Published(
    "tierpsy_256.csv",
    "https://raw.githubusercontent.com/Tierpsy/tierpsy-tracker/"
    "3c2c25493df07cfaa6f72ed7e1269f549c626ee1/tierpsy/extras/feat_sets/tierpsy_256.csv",
    "178f23915a4702db04fbbacbd5f3c8493ceb2966ec304e6d9bf4acbf13af1da6",
)


def cache_folder() -> Path:
    """Return the folder for what can be downloaded again."""
    import pooch

    return Path(os.environ.get("UNDULA_CACHE") or pooch.os_cache("undula")).expanduser()


def fetch(file: Published) -> Path:
    """Return the cached copy, after downloading it if it is absent or altered."""
    import pooch
    from requests import HTTPError, RequestException

    cache = cache_folder()
    remedy = f"Try again when online, or fetch it elsewhere and save it as {cache / file.name}"
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_S)
        known_hash = f"sha256:{file.sha256}"
        return Path(pooch.retrieve(file.url, known_hash, file.name, cache, downloader=downloader))
    except HTTPError as error:
        cause = f"the server refused it ({error})"
    except RequestException:
        cause = "it cannot be downloaded, because the server cannot be reached"
    except ValueError:
        cause = "what arrived does not have the published checksum, and was discarded"
    except OSError:
        cause, remedy = f"it cannot be kept in {cache}", "Set UNDULA_CACHE to a writable folder"
    raise InputError(file.url, cause, remedy)
