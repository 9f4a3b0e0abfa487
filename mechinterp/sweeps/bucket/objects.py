"""The objects under an address. The only module that knows fsspec."""

import contextlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from ...errors import RunError, UsageError

_T = TypeVar("_T")

_ADDRESS = re.compile(r"([a-z][a-z0-9]*)://(/?[^*?#]+?)/*")
_EXTRAS = {"gs": "gs", "gcs": "gs", "s3": "s3"}
# What each store changes whenever an object is written: S3, Google's, a disk, and memory.
_VERSION_FIELDS = ("ETag", "generation", "mtime", "created")
_TRANSFERS_AT_ONCE = 8
_SECONDS_BEFORE_RETRIES = (1.0, 3.0, 9.0)


class BucketError(RunError):
    """A request failed. Another try may succeed."""


class Bucket:
    """Names are relative to the address. An object appears whole or not at all."""

    def __init__(self, address: str) -> None:
        match = _ADDRESS.fullmatch(address)
        if not match or not all(map(_is_plain, match[2].removeprefix("/").split("/"))):
            raise UsageError(
                f"{address!r} is no address. Write gs://BUCKET/FOLDER or s3://BUCKET/FOLDER."
            )
        self.address = f"{match[1]}://{match[2]}"
        self._files, self._root = _connect(match[1], self.address)

    def versions(self, folder: str = "") -> dict[str, str]:
        """Of every object below a folder. A name that could lead out of it is left out."""
        prefix, found = f"{self._root}/{folder}".rstrip("/") + "/", {}
        with self._request(), contextlib.suppress(FileNotFoundError):
            found = self._files.find(prefix.rstrip("/"), detail=True)
        inside = {key.removeprefix(prefix): found[key] for key in found if key.startswith(prefix)}
        return {
            name: _version(details)
            for name, details in inside.items()
            if all(map(_is_plain, name.split("/"))) and details["type"] == "file"
        }

    def version(self, name: str) -> str | None:
        with self._request(), contextlib.suppress(FileNotFoundError):
            return _version(self._files.info(self._key(name)))
        return None

    def written_at(self, name: str) -> float:
        with self._request():
            return float(self._files.modified(self._key(name)).timestamp())

    def read(self, name: str) -> bytes | None:
        with self._request(), contextlib.suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._key(name)))
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._request():
            self._files.pipe_file(self._key(name), content)

    def download(self, name: str, file: Path) -> bool:
        """Whether there is such an object. `file` appears whole or not at all."""
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary = file.with_name(f".{file.name}.download")
        try:
            with self._request(), contextlib.suppress(FileNotFoundError):
                self._files.get_file(self._key(name), str(temporary))
                temporary.replace(file)
                return True
            return False
        finally:
            temporary.unlink(missing_ok=True)

    def upload(self, file: Path, name: str) -> None:
        with self._request():
            self._files.put_file(str(file), self._key(name))

    def remove(self, name: str) -> None:
        with self._request(), contextlib.suppress(FileNotFoundError):
            self._files.rm_file(self._key(name))

    def _key(self, name: str) -> str:
        return f"{self._root}/{name}"

    @contextlib.contextmanager
    def _request(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each store's client has kinds of its own
            raise BucketError(f"{type(error).__name__}: {error}".rstrip(".")) from error


def in_parallel(action: Callable[[_T], object], items: Iterable[_T]) -> None:
    """A request is mostly waiting. None is still under way when this raises."""
    with ThreadPoolExecutor(_TRANSFERS_AT_ONCE) as pool:
        list(pool.map(action, items))


def with_retries(action: Callable[[], _T], *, once: bool = False) -> _T:
    """`once` is for before any work, when the likely cause is one that waiting does not cure."""
    for seconds in _SECONDS_BEFORE_RETRIES[: 1 if once else None]:
        with contextlib.suppress(BucketError):
            return action()
        time.sleep(seconds)
    return action()


def _connect(protocol: str, address: str) -> tuple[Any, str]:
    # Other hosts write too, so no listing may be remembered.
    options = {"use_listings_cache": False, "skip_instance_cache": True}
    if protocol == "file":
        options["auto_mkdir"] = True
    try:
        fsspec.get_filesystem_class(protocol)
    except (ImportError, ValueError) as error:
        if protocol in _EXTRAS:
            raise UsageError(
                f'{address} needs: pip install ".[{_EXTRAS[protocol]}]" in the clone.'
            ) from error
        raise UsageError(f"Cannot use {address}: an address begins gs:// or s3://.") from error
    try:
        files, root = fsspec.url_to_fs(address, **options)
    except Exception as error:
        raise UsageError(f"Cannot connect to {address}: {error}") from error
    return files, root.rstrip("/")


def _is_plain(part: str) -> bool:
    return part not in ("", ".", "..") and not re.search(r"[\\:\0]", part)


def _version(details: Mapping[str, Any]) -> str:
    value = next((details[name] for name in _VERSION_FIELDS if details.get(name)), None)
    return f"{details['size']} {value.timestamp() if isinstance(value, datetime) else value}"
