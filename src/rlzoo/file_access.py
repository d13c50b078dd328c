"""Records which files Python code in this process opens, through an audit hook."""

import functools
import os
import sys
import weakref
from typing import Any

_recorders: list["weakref.ref[FileAccessRecorder]"] = []


class FileAccessRecorder:
    """Collects paths, as they were passed to `open`, for as long as it is referenced."""

    def __init__(self) -> None:
        self._read_paths: set[str] = set()
        self._written_paths: set[str] = set()
        _recorders[:] = [*(x for x in _recorders if x()), weakref.ref(self)]
        _install_audit_hook()

    def get_read_paths(self) -> set[str]:
        return set(map(os.path.realpath, list(self._read_paths)))

    def get_written_paths(self) -> set[str]:
        return set(map(os.path.realpath, list(self._written_paths)))

    def record_access(self, path: str, access_mode: int) -> None:
        if access_mode != os.O_WRONLY:
            self._read_paths.add(path)
        if access_mode != os.O_RDONLY:
            self._written_paths.add(path)


@functools.cache
def _install_audit_hook() -> None:
    def handle_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "sqlite3.connect") and not isinstance(arguments[0], int):
            access_mode = arguments[2] & (os.O_WRONLY | os.O_RDWR) if event == "open" else os.O_RDWR
            for reference in _recorders:
                if recorder := reference():
                    recorder.record_access(os.fsdecode(arguments[0]), access_mode)

    sys.addaudithook(handle_event)
