"""The proxy by itself, between a real OpenCode and the scripted model."""

import json
import threading
from types import SimpleNamespace

import pytest

from tests.rig.model import hang, say
from tests.rig.opencode import OpenCode, until

from .harness import RunningProxy
from .streams import AnyFormatModel, stages, steps, until_stage

pytestmark = pytest.mark.real

PROVIDERS = {
    "google": ("@ai-sdk/google", "gemini"),
    "scripted": ("@ai-sdk/openai-compatible", "chat"),
    "openrouter": ("@openrouter/ai-sdk-provider", "chat"),
    "openai": ("@ai-sdk/openai", "responses"),
    "anthropic": ("@ai-sdk/anthropic", "anthropic"),
}


@pytest.fixture(scope="module", params=[1, 2])
def rig(request):
    with AnyFormatModel() as model, RunningProxy({"up": model.url}) as proxy:
        options = {"baseURL": f"{proxy.url}/up/v1", "apiKey": "scripted-key"}
        models = {"m": {"limit": {"context": 1_000_000, "output": 32_000}}}
        config = {
            "provider": {
                name: {"npm": npm, "options": options, "models": models} for name, (npm, _) in PROVIDERS.items()
            },
            "enabled_providers": list(PROVIDERS),
            "agent": {"bare": {"mode": "primary", "prompt": "Talk.", "permission": {"*": "deny"}}},
        }
        with OpenCode(request.param, f"{proxy.url}/up", config) as opencode:
            yield SimpleNamespace(model=model, proxy=proxy, opencode=opencode)


def test_opencode_retries_every_safe_cut_and_the_tool_runs_once(rig):
    shell = "bash" if rig.opencode.generation == 1 else "shell"
    release, cases = threading.Event(), []
    points = [("scripted", "nothing"), ("google", "headers"), ("google", "text"), ("scripted", "text")]
    for provider, stage in points + [(provider, "half call") for provider in PROVIDERS if provider != "google"]:
        format, name = PROVIDERS[provider][1], f"{provider}-{stage.split()[0]}"
        answer = stages(format, "Half", shell, {"command": f"echo once >> {name}"})
        dead = steps(format, until_stage(answer, stage) if stage in answer else [], hang())
        prompt = rig.model.script(
            name,
            (lambda _: release.wait(60) and []) if stage == "nothing" else dead,
            steps(format, until_stage(answer, "finish")),
            steps(format, until_stage(stages(format, "All done"), "finish")),
        )
        cases.append((name, rig.opencode.begin(prompt, f"{provider}/m"), stage in answer))

    def is_dead(name, session, spoke):
        return rig.model.seen(name) and (not spoke or rig.proxy.streams[session].content_at)

    until(lambda: all(is_dead(*case) for case in cases), 60, "every first request")
    for _, session, _ in cases:
        rig.proxy.cut(session)
    release.set()
    until(lambda: all(len(rig.model.seen(name)) >= 3 for name, *_ in cases) and not rig.opencode.busy(), 60, "the end")
    for name, session, _ in cases:
        assert "All done" in json.dumps(rig.opencode.transcript(session)), name
        assert (rig.opencode.project / name).read_text() == "once\n", name
        assert len(rig.model.seen(name)) == 3, name


def test_titles_and_summaries_are_not_watched_but_an_agent_without_tools_is(rig):
    opencode, watched = rig.opencode, []

    def note(body):
        watched.append(bool(rig.proxy.streams))
        return [say("## Objective\n- Talk")]

    def requests(count):
        until(lambda: len(watched) >= count and not opencode.busy() and not rig.proxy.streams, 30, "the requests")

    rig.model.scripts[""] = [note]  # answers every request that names no script
    opencode.begin("Hello", agent="bare")
    requests(1)
    assert watched == [True]

    known = len(rig.model.requests)
    if opencode.generation == 1:
        session = opencode.api("POST", "/session", {})["id"]
        opencode.api("POST", f"/session/{session}/prompt_async", {"parts": [{"type": "text", "text": "Hello"}]})
    else:
        session = opencode.api("POST", "/api/session", {"location": {"directory": str(opencode.project)}})["data"]["id"]
        opencode.api("POST", f"/api/session/{session}/prompt", {"text": "Hello"})
    requests(3)
    # The title and the step overlap, so they are told apart by the header that only a watched request gets.
    identity = {"tools" in r.body: r.headers.get("accept-encoding") == "identity" for r in rig.model.requests[known:]}
    assert identity == {True: True, False: False}

    if opencode.generation == 1:
        opencode.api("POST", f"/session/{session}/summarize", {"providerID": "scripted", "modelID": "m"})
    else:
        opencode.api("POST", f"/api/session/{session}/compact", {})
    requests(4)
    assert not any(watched[3:])
