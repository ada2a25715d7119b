"""Where a server sends its Gemini requests, and the config that sends them elsewhere for one run."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import UsageError, UserError
from ..jsonc import parse_jsonc
from .client import Client, ServerError
from .launch import Launch
from .target import Target

CONTENT = "OPENCODE_CONFIG_CONTENT"

log = logging.getLogger(__name__)

_LOAD_S = 300  # the first request loads the project, which may install its plugins
_GOOGLE = "https://generativelanguage.googleapis.com/v1beta"
# The last part of the names of the client packages that speak a wire which the proxy rewrites.
_PACKAGES = ("google", "openai-compatible", "openrouter", "ai-sdk-provider")


@dataclass(slots=True)
class Gemini:
    base_urls: dict[str, str] = field(default_factory=dict)  # by provider
    # A provider to name in the config too, so that it stays the default.
    default: str | None = None


async def gemini(launch: Launch, target: Target) -> Gemini:
    """Asks the server, since only OpenCode knows all of its config. A missed base URL would misdirect a key."""
    client, directory = Client(target), str(launch.directory)

    async def get(route: str, key: str) -> Any:
        return await client.call(dict[str, Any], "GET", route, query={key: directory}, timeout=_LOAD_S)

    try:
        if launch.generation == 2:
            return _second((await get("/api/model", "location[directory]"))["data"])
        providers = (await get("/config/providers", "directory"))["providers"]
        return _first(providers, await get("/config", "directory"), launch.names_a_model)
    except (ServerError, LookupError, TypeError) as error:
        if isinstance(error, ServerError) and error.status == 400:
            raise UserError(
                f"OpenCode refuses its config. To see why, run `opencode debug config` in {directory}"
            ) from error
        log.warning("OpenCode did not list its providers (%s), so Gemini does not go through the proxy", error)
        return Gemini()
    finally:
        await client.aclose()


def content(existing: str | None, found: Gemini, settings: Mapping[str, str]) -> str:
    """The value for CONTENT: what the user has there, with these base URLs and settings on top."""
    try:
        config = parse_jsonc(existing or "{}") | settings
        section, options = ("providers", "settings") if "providers" in config else ("provider", "options")
        for provider, url in found.base_urls.items():
            config.setdefault(section, {}).setdefault(provider, {}).setdefault(options, {})["baseURL"] = url
        if found.default:
            config.setdefault(section, {}).setdefault(found.default, {})
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"{CONTENT} is not a JSON object of OpenCode's options. Fix it, or unset it.") from error
    return json.dumps(config, ensure_ascii=False)


def _first(providers: list[dict[str, Any]], config: dict[str, Any], names_a_model: bool) -> Gemini:
    found = Gemini()
    if not (names_a_model or config.get("model")):
        # 1.x then takes the first provider that the config names, or the very first if it names none.
        named = config.get("provider")
        providers = providers[next((i for i, one in enumerate(providers) if not named or one["id"] in named), 0) :]
        found.default = providers[0]["id"] if providers else None
    for provider in providers:
        options = provider["options"]
        # A login plugin blanks the key, and knows its requests by their address.
        if options.get("apiKey", provider.get("key") or options.get("baseURL")):
            apis = [model["api"] for model in provider["models"].values()]
            models = [(api["id"], api["npm"], options.get("baseURL") or api.get("url")) for api in apis]
            _add(found, provider["id"], models)
    return found


def _second(models: list[dict[str, Any]]) -> Gemini:
    found = Gemini()
    for provider in {model["providerID"] for model in models}:
        own = [model for model in models if model["providerID"] == provider]
        facts = [(m["modelID"], m.get("package", ""), m.get("settings", {}).get("baseURL")) for m in own]
        _add(found, provider, facts)
    return found


def _add(found: Gemini, provider: str, models: list[tuple[str, str, str | None]]) -> None:
    """A provider has one base URL to set, so all its models must share it."""
    urls = {url or (_GOOGLE if package.endswith("/google") else "") for _, package, url in models}
    speaks = any("gemini" in name.lower() and package.split("/")[-1] in _PACKAGES for name, package, _ in models)
    if speaks and len(urls) == 1 and (url := urls.pop()):
        found.base_urls[provider] = url
