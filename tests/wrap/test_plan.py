import json
import shlex

import pytest

from keepalive_daemon.config import UPSTREAMS, Proxy
from keepalive_daemon.errors import UsageError, UserError
from keepalive_daemon.opencode import launch, providers
from keepalive_daemon.wrap.routes import through_proxy

URL = "http://127.0.0.1:7"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()

    def plan(generation, written):
        (program := tmp_path / "opencode").write_text(
            f"#!/bin/sh\necho {['1.19.5', 'opencode v2.2.5'][generation - 1]}"
        )
        program.chmod(0o755)
        monkeypatch.setattr("os.isatty", lambda _: True)
        return launch.plan(["./opencode", *shlex.split(written)])

    return plan


@pytest.mark.parametrize(
    ("generation", "written", "client"),
    [
        (1, "sub -m a/b --prompt hi", "--hostname 127.0.0.1 --port 7 sub -m a/b --prompt hi"),
        (1, "-c sub", f"attach {URL} --dir=HERE/sub -c"),
        (1, "--mini -c sub -m a/b", f"attach {URL} --dir=HERE/sub --mini -c"),
        (1, "--pure run -c -- --dir x", f"run --attach {URL} --dir=HERE --pure -c -- --dir x"),
        (1, "run -f a --dir sub hi", f"run --attach {URL} -f a --dir=HERE/sub hi"),
        (2, "--standalone sub", f"--server {URL} sub"),
        (2, "run --format json hi", f"run --server {URL} --format json hi"),
    ],
)
def test_the_client_keeps_the_users_flags(plan, tmp_path, generation, written, client):
    assert plan(generation, written).client(7)[1:] == client.replace("HERE", str(tmp_path.resolve())).split()


@pytest.mark.parametrize("written", ["serve", "run --attach x", "--server=x", "models", "--port 1", "missing"])
def test_what_wrap_cannot_supervise_is_refused(plan, written):
    with pytest.raises(UsageError):
        plan(1, written)


@pytest.mark.parametrize("program", ["no-such-program", "true"])
def test_a_program_that_is_not_opencode_is_named(program):
    with pytest.raises(UserError, match=program):
        launch.plan([program, "run", "hi"])


def test_a_base_url_becomes_the_upstream():
    urls = {"my gate": "https://gate.invalid:8/a/v1", "google": "http://localhost:4097/google/v1beta"}
    unsplittable = {"a": "https://x.invalid/v1?key=1", "b": "https://${HOST}/v1", "c": "https://me:pw@x.invalid"}
    routed, proxy = through_proxy(urls | unsplittable, Proxy(4097), 7)
    assert routed == {"google": f"{URL}/google/v1beta", "my gate": f"{URL}/my_20_gate/a/v1"}
    assert proxy == Proxy(7, {"google": UPSTREAMS["google"], "my_20_gate": "https://gate.invalid:8"})


def test_the_users_inline_config_is_kept():
    theirs = '{"model": "a/b", /* mine */ "provider": {"google": {"options": {"apiKey": "{env:KEY}"}}}}'
    merged = json.loads(providers.content(theirs, providers.Gemini({"google": URL}), {}))
    assert merged == {"model": "a/b", "provider": {"google": {"options": {"apiKey": "{env:KEY}", "baseURL": URL}}}}
    with pytest.raises(UsageError):
        providers.content("[]", providers.Gemini({"google": URL}), {})


def provider(name, model="gemini-3", npm="@ai-sdk/google", **options):
    return {"id": name, "key": "k", "options": options, "models": {model: {"api": {"id": model, "npm": npm}}}}


def test_routing_changes_neither_the_default_provider_nor_a_login_plugin():
    both = [provider("anthropic", "claude"), provider("google")]
    assert providers._first(both, {}, False).default == "anthropic"
    assert providers._first(both[::-1], {"provider": {"anthropic": {}}}, False).base_urls == {}
    assert list(providers._first(both[::-1], {"provider": {"anthropic": {}}}, True).base_urls) == ["google"]
    assert providers._first([provider("google", apiKey="")], {}, True).base_urls == {}
    assert providers._first([provider("vertex", npm="@ai-sdk/google-vertex")], {}, True).base_urls == {}
