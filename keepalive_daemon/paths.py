"""Where files live. Paths follow XDG on macOS too, as OpenCode's do."""

import os
from pathlib import Path

from platformdirs.unix import Unix

from .errors import UserError

NAME = "opencode-keepalive"


def config_dir(app: str | None = NAME) -> Path:
    return Path(Unix(app).user_config_dir)


def state_dir(app: str | None = NAME) -> Path:
    return Path(Unix(app).user_state_dir)


def is_at(descriptor: int, path: Path) -> bool:
    """False once the open file has been deleted, moved or replaced."""
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False


def private_dir(*names: str) -> Path:
    """The state directory, or a folder in it, made so that only this user can enter."""
    folder = state_dir()
    try:
        for name in ("", *names):
            folder /= name
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
    except OSError as error:
        fix = "Make it writable, or set XDG_STATE_HOME."
        raise UserError(f"Cannot use the state directory {folder}: {error.strerror}. {fix}") from error
    return folder
