"""The files that put /continue into OpenCode's TUI."""

import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from .. import paths

# 2.x loads a plugin from this place by itself. 1.x loads the same file once a TUI config lists it.
ENTRY = f"./plugins/{paths.NAME}/tui.js"
LISTING = json.dumps({"$schema": "https://opencode.ai/tui.json", "plugin": [ENTRY]}, indent=2) + "\n"


def plugin_file() -> Path:
    return paths.config_dir("opencode") / ENTRY


def plugin_text(command: Sequence[str]) -> str:
    template = resources.files(__package__).joinpath("shim.js").read_text("utf-8")
    return template.replace("COMMAND", json.dumps(list(command)), 1)


def listing_files() -> list[Path]:
    """1.x adds up the plugins of both, so whichever the user does not have can be ours."""
    return [paths.config_dir("opencode") / name for name in ("tui.jsonc", "tui.json")]
