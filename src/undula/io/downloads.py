"""Files that belong to others, and so are fetched on first use and kept in a cache."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from undula.io.atomic import write_bytes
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
    return Path(os.environ.get("UNDULA_CACHE") or user_cache_path("undula")).expanduser()


def fetch(file: Published) -> Path:
    """Return the cached copy, after downloading it if it is absent or altered."""
    import requests  # which few runs need

    path = cache_folder() / file.name
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == file.sha256:
        return path
    try:
        reply = requests.get(file.url, timeout=_TIMEOUT_S)
        reply.raise_for_status()
        if hashlib.sha256(reply.content).hexdigest() == file.sha256:
            write_bytes(path, reply.content)
            return path
        cause = "what arrived does not have the published checksum, and was discarded"
    except requests.HTTPError as error:
        cause = f"the server refused it ({error})"
    except requests.RequestException:
        cause = "it cannot be downloaded, because the server cannot be reached"
    except InputError as error:
        raise InputError(path, error.cause, "Set UNDULA_CACHE to a writable folder") from None
    remedy = f"Try again when online, or fetch it elsewhere and save it as {path}"
    raise InputError(file.url, cause, remedy)
