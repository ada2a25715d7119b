"""Reads the config file and the flags into a Config, or says exactly what is wrong with them."""

import difflib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import inspect

from . import paths
from .config import RECOVER, TOOL_BUDGETS, UPSTREAMS, Config, Proxy, Server
from .errors import UsageError
from .jsonc import parse_jsonc
from .text import printable

MAX_BYTES = 1 << 20
_SURROGATE = re.compile("[\ud800-\udfff]")


def default_file() -> Path:
    return paths.config_dir() / "config.jsonc"


def log_file(config: Config) -> Path:
    return Path(config.log_file) if config.log_file else paths.state_dir() / "heartbeat.ndjson"


def load(file: Path | None, *, urls: Sequence[str] = (), recover: bool = False, output: str | None = None) -> Config:
    """Flags beat the file. Without `file`, the default one is read if it exists."""
    file = Path(os.path.expanduser(file)) if file else None
    source = file or default_file()
    written = _read(source) if file or os.path.exists(source) else {}
    try:
        config = _convert((RECOVER if recover else {}) | written, source.absolute().parent)
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from error
    if urls:
        known = {server.url: server for server in config.servers}
        try:
            wanted = dict.fromkeys(_base_url("--url", url) for url in urls)
        except ValueError as error:
            raise UsageError(str(error)) from error
        config = msgspec.structs.replace(config, servers=[known.get(url, Server(url)) for url in wanted])
    return msgspec.structs.replace(config, output=output) if output else config


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise KeyError(key)
    return dict(pairs)


def _number(text: str) -> float:
    """JSON has one kind of number: 1.2e5 is as whole as 120000."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UsageError(f"{file}: larger than 1 MiB, so it is no config file.")
        text = raw.decode("utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        value = parse_jsonc(text, object_pairs_hook=_once_each, parse_float=_number)
    except OSError as error:
        raise UsageError(f"{file}: cannot read the config: {error.strerror}.") from error
    except UnicodeError as error:
        raise UsageError(f"{file}: not UTF-8 (UTF-16 or a legacy code page?). Save it as UTF-8.") from error
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"{file}: not valid JSON at {where}: {error.msg.removesuffix(' at')}.") from error
    except KeyError as error:
        raise UsageError(f"{file}: {error.args[0][:100]!r} is set twice. Keep one of them.") from error
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{file}: nested too deeply, or holds a number that is too long.") from error
    if not isinstance(value, dict):
        raise UsageError(f'{file}: expected an object of options, such as {{"stallMs": 120000}}.')
    value.pop("$schema", None)
    return value


def _convert(written: dict[str, Any], folder: Path) -> Config:
    _check("", written, inspect.type_info(Config))
    try:
        config = msgspec.convert(written, Config)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        raise ValueError(f"bad value for {where.rstrip('`')}: {problem}.") from error

    def place(name: str, path: str | None) -> str | None:
        if path and printable(path) != path:
            raise ValueError(f"bad value for {name}: the path holds a control character. Write a backslash as \\\\.")
        return path and str(folder / os.path.expanduser(path))

    servers = {
        _base_url("servers.url", server.url): place("servers.passwordFile", server.password_file)
        for server in config.servers
    }
    upstreams = {name: _base_url(f"proxy.upstreams.{name}", url) for name, url in config.proxy.upstreams.items()}
    for name in upstreams:
        if not re.fullmatch(r"[\w.~-]+", name, re.ASCII):
            raise ValueError(f"bad name {name!r} in proxy.upstreams: use letters, digits and . _ - only.")
    if config.ping_url is not None:
        _http_url("pingUrl", config.ping_url)
    return msgspec.structs.replace(
        config,
        log_file=place("logFile", config.log_file),
        tool_stall_ms_by_tool=TOOL_BUDGETS | config.tool_stall_ms_by_tool,
        servers=[Server(url, password_file) for url, password_file in servers.items()],
        proxy=Proxy(config.proxy.port, UPSTREAMS | upstreams),
        notify=[config.notify] if isinstance(config.notify, str) else config.notify,
    )


def _check(path: str, value: Any, kind: inspect.Type) -> None:
    """Finds the faults that msgspec would report without the key or the nearest right spelling."""
    if isinstance(kind, inspect.Metadata):
        _check(path, value, kind.type)
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, item in value.items():
            name = f"{path}.{key}".lstrip(".")
            if key not in fields:
                outer, dot, inner = key.partition(".")
                hint = f'Write it as {{"{outer}": {{"{inner}": ...}}}}.' if dot and outer in fields else None
                raise ValueError(f"unknown option {name!r}. {hint or _nearest(key, fields)}")
            _check(name, item, fields[key])
    elif isinstance(kind, inspect.ListType) and isinstance(value, list):
        for item in value:
            _check(path, item, kind.item_type)
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict) and path == "toolStallMsByTool":
        for key, item in value.items():
            try:
                msgspec.convert({"toolStallMsByTool": {key: item}}, Config)
            except msgspec.ValidationError as error:
                raise ValueError(f"bad value for {path}.{key}: expected milliseconds above 0, or null.") from error
    elif isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError(f"bad value for {path}: it holds half of a character (an escape from \\ud800 to \\udfff).")
    elif isinstance(kind, inspect.LiteralType) and value not in kind.values:
        choices = [str(choice) for choice in kind.values]
        raise ValueError(f"bad value for {path}: it is one of {', '.join(choices)}. {_nearest(str(value), choices)}")


def _nearest(word: str, choices: Iterable[str]) -> str:
    spellings = {choice.lower(): choice for choice in choices}
    return f"Did you mean {spellings[difflib.get_close_matches(word[:100].lower(), spellings, 1, 0)[0]]!r}?"


def _http_url(name: str, url: str) -> str:
    """The value is never repeated in the error, since a URL may hold a secret."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and re.fullmatch("[!-~]+", url):
            return url
    except ValueError:
        pass
    raise ValueError(f"bad value for {name}: expected an http or https URL, such as http://127.0.0.1:4096.")


def _base_url(name: str, url: str) -> str:
    url = _http_url(name, url.strip()).rstrip("/")
    if "@" in urlsplit(url).netloc or "?" in url or "#" in url:
        raise ValueError(
            f"bad value for {name}: leave the password, query and fragment out of the URL. "
            "A server's password comes from OPENCODE_SERVER_PASSWORD or passwordFile."
        )
    return url
