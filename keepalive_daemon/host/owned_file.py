"""Files that `install` writes among the user's own. A checksum in a comment tells ours from theirs, or edited ones."""

import hashlib
import os
import re
from pathlib import Path
from typing import Literal

from ..errors import UserError

State = Literal["absent", "ours", "theirs"]

_SEAL = "Written by `opencode-keepalive install`, which leaves it alone once edited. Checksum {}"
_SEALED = re.compile(rb"(.*\n)[^\n]*" + re.escape(_SEAL.format("")).encode() + rb"(\w+)[^\n]*\n", re.DOTALL)
_COMMENTS = {".service": "# {}\n", ".plist": "<!-- {} -->\n"}


def state(file: Path) -> State:
    if not os.path.lexists(file):
        return "absent"
    try:
        found = _SEALED.fullmatch(file.read_bytes())
    except OSError:
        return "theirs"
    return "ours" if found and not file.is_symlink() and found[2].decode() == _checksum(found[1]) else "theirs"


def write(file: Path, text: str) -> Literal["created", "updated", "unchanged", "kept"]:
    body = os.fsencode(text)
    sealed = body + _COMMENTS.get(file.suffix, "// {}\n").format(_SEAL.format(_checksum(body))).encode()
    before = state(file)
    if before == "theirs":
        return "kept"
    if before == "ours" and file.read_bytes() == sealed:
        return "unchanged"
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(sealed)
        draft.replace(file)
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}. Make its folder writable.") from error
    return "created" if before == "absent" else "updated"


def remove(file: Path) -> Literal["removed", "absent", "kept"]:
    before = state(file)
    if before != "ours":
        return "absent" if before == "absent" else "kept"
    try:
        file.unlink()
    except OSError as error:
        raise UserError(f"Cannot remove {file}: {error.strerror}. Make its folder writable.") from error
    return "removed"


def _checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:16]
