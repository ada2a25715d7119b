"""The base URLs in the user's OpenCode config files, read without a server."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import paths
from ..jsonc import parse_jsonc
from .providers import CONTENT

_NAMES = ("opencode.json", "opencode.jsonc")
# As 1.x writes it, and as 2.x does.
_SHAPES = (("provider", "options"), ("providers", "settings"))


@dataclass(frozen=True, slots=True)
class BaseUrl:
    provider: str
    url: str
    source: str


def base_urls(directory: Path) -> list[BaseUrl]:
    """Those in force in this directory: a later source beats an earlier one."""
    found = {}
    for source, text in _sources(directory):
        try:
            config = parse_jsonc(re.sub(r"\{env:([^{}]+)\}", lambda name: os.environ.get(name[1], ""), text))
        except (ValueError, RecursionError):
            continue  # OpenCode itself refuses it, and says why
        for section, options in _SHAPES:
            for provider, entry in _table(config, section).items():
                if isinstance(url := _table(entry, options).get("baseURL"), str):
                    found[provider] = BaseUrl(provider, url, source)
    return list(found.values())


def _table(value: Any, key: str) -> dict[str, Any]:
    return inner if isinstance(value, dict) and isinstance(inner := value.get(key), dict) else {}


def _sources(directory: Path) -> Iterator[tuple[str, str]]:
    above = [*reversed(directory.parents), directory]
    folders = [*above, *(folder / ".opencode" for folder in above), os.environ.get("OPENCODE_CONFIG_DIR")]
    files = [
        *(paths.config_dir("opencode") / name for name in ("config.json", *_NAMES)),
        Path(os.environ.get("OPENCODE_CONFIG", "")),
        *(Path(folder, name) for folder in folders if folder for name in _NAMES),
    ]
    for file in files:
        try:
            if file.is_file():
                yield str(file), file.read_text("utf-8-sig")
        except (OSError, UnicodeError):
            continue
    yield CONTENT, os.environ.get(CONTENT, "{}")
