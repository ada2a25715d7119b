"""Config files as people save them, and what they are told when one is wrong."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import fields

from keepalive_daemon import config_file
from keepalive_daemon.config import RECOVER, Config, Server
from keepalive_daemon.errors import UsageError
from keepalive_daemon.jsonc import parse_jsonc

from .support import JSON, TEXT, capped

SAVED = """\
// It's the "night" setting
{
  "$schema": "https://example.com/schema.json",
  /* a block with a " and a //
     on two lines */
  "stallMs": 1.8e5, // three minutes, "roughly
  "logFile": "~/logs/é.ndjson",
  "resumeMessageTemplate": "a // b /* c */ \\"d\\", ] \\\\",
  "servers": [{"url": "http://127.0.0.1:4096/", "passwordFile": "secret",}, /* none */ ],
} // the end"""


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        (file := tmp_path / "options.jsonc").write_bytes(content.encode() if isinstance(content, str) else content)
        return config_file.load(file, **flags)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    def refusal(content):
        with pytest.raises(UsageError) as caught:
            load(content)
        assert str(caught.value).startswith(f"{tmp_path / 'options.jsonc'}: ")
        return str(caught.value)

    return refusal


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_as_people_save_it(load, home, tmp_path, newline, encoding):
    config = load(SAVED.replace("\n", newline).encode(encoding))
    assert config.stall_ms == 180_000
    assert config.log_file == str(home / "logs/é.ndjson")
    assert config.resume_message_template == 'a // b /* c */ "d", ] \\'
    assert config.servers == [Server("http://127.0.0.1:4096", str(tmp_path / "secret"))]


@pytest.mark.parametrize("content", ["", "\ufeff\r\n", "{}", '// {"stallMs": 1}', "/* none */\n// yet\n"])
def test_a_file_without_options_gives_the_defaults(load, content):
    assert load(content) == config_file.load(None)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_other_encodings_are_refused(refusal, encoding):
    assert "not UTF-8 (UTF-16 or a legacy code page?). Save it as UTF-8" in refusal(SAVED.encode(encoding))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"stalMs": 1}', ["'stalMs'", "mean 'stallMs'"]),
        ('{"includeSessionId": true}', ["'includeSessionId'", "mean 'includeSessionID'"]),
        ('{"proxy": {"prot": 1}}', ["'proxy.prot'", "mean 'port'"]),
        ('{"proxy.port": 1}', ['{"proxy": {"port": ...}}']),
        ('{"servers": [{"uri": "x"}]}', ["'servers.uri'", "mean 'url'"]),
        ('{"servers": [{}]}', ["servers[0]", "url"]),
        ('{"servers": [{"url": "localhost:4096"}]}', ["servers.url", "http://"]),
        ('{"output": "stdot"}', ["output", "mean 'stdout'"]),
        ('{"stallMs": "2m"}', ["stallMs", "int"]),
        ('{"stallMs": 0}', ["stallMs"]),
        ('{"stallMs": 1.5}', ["stallMs"]),
        ('{"maxCostUsd": NaN}', ["maxCostUsd"]),
        ('{"proxy": {"port": 70000}}', ["proxy.port", "65535"]),
        ('{"proxy": {"upstreams": {"mine": "ftp://x"}}}', ["proxy.upstreams.mine"]),
        ('{"toolStallMsByTool": {"bash": -1}}', ["toolStallMsByTool.bash"]),
        ('{"logFile": "logs\\new"}', ["logFile", "backslash"]),
        ('{"logFile": "a\\u0000"}', ["logFile"]),
        ('{"resumeMessageTemplate": "\\ud83d"}', ["resumeMessageTemplate"]),
        ('{"stallMs": 1, "output": "none", "stallMs": 2}', ["'stallMs' is set twice"]),
        ("[]", ["expected an object"]),
    ],
)
def test_an_error_names_the_key_and_the_fix(refusal, content, words):
    message = refusal(content)
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize(
    ("content", "where"),
    [
        ('/* one\n two\n */ {\n// four\n"stallMs" 1}', "line 5, column 11"),
        ('{"notify": ["a",\r\n\r\n],\r\n"stallMs": 1\r\n"output": "none"}', "line 5, column 1"),
        ('{"stallMs": 1/**/2}', "line 1, column 18"),
        ('{\n"stallMs": 1 /* never closed\n}', "line 2, column 14"),
        ("{,}", "line 1, column 2"),
        ("{\n'stallMs': 1}", "line 2, column 1"),
    ],
)
def test_a_syntax_error_says_where(refusal, content, where):
    assert f"not valid JSON at {where}:" in refusal(content)


def test_a_secret_in_a_url_is_not_repeated(refusal):
    assert "hunter2" not in refusal('{"servers": [{"url": "http://me:hunter2@127.0.0.1"}]}')


def test_flags_beat_the_file(load):
    content = '{"output": "none", "servers": [{"url": "http://a", "passwordFile": "/p"}, {"url": "http://b"}]}'
    config = load(content, urls=["http://a/", "http://c", "http://a"], output="stdout")
    assert (config.output, config.servers) == ("stdout", [Server("http://a", "/p"), Server("http://c")])


def test_recover_turns_on_only_what_the_file_leaves_open(load):
    config = load('{"loopAction": "report"}', recover=True)
    actions = {each.encode_name: getattr(config, each.name) for each in fields(config) if each.encode_name in RECOVER}
    assert actions == RECOVER | {"loopAction": "report"}
    assert not load("{}").acts


def test_the_default_file_is_optional_and_a_named_one_is_not(home):
    with pytest.raises(UsageError, match=r"missing\.jsonc: cannot read"):
        config_file.load(Path("~/missing.jsonc"))
    config_file.default_file().parent.mkdir(parents=True)
    config_file.default_file().write_text('{"stallMs": 7}')
    assert config_file.load(None).stall_ms == 7


@pytest.mark.parametrize("piece", ["[", '{"a":', "/* ", '\\"', '"', ", ", "9", "[ "])
def test_a_megabyte_of_one_piece_is_refused_within_caps(tmp_path, piece):
    (file := tmp_path / "options.jsonc").write_text('{"notify":' + piece * ((2**20 - 10) // len(piece)))
    result = capped("replay", os.devnull, "--config", file, mib=200)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert str(file) in result.stderr


def test_an_endless_file_is_refused():
    with pytest.raises(UsageError, match="larger than 1 MiB"):
        config_file.load(Path("/dev/zero"))


COMMENTS = st.builds(
    str.format,
    st.sampled_from(["//{}\n", "/*{} */"]),
    st.text('"\\/*, ]x', max_size=6).filter(lambda text: "*/" not in text),
)


@given(JSON, COMMENTS)
def test_comments_and_trailing_commas_change_no_value(value, comment):
    plain = json.dumps([value], indent=0)
    dressed = (plain[:-1] + ",]").replace("\n", comment)
    assert json.dumps(parse_jsonc(dressed)) == json.dumps(json.loads(plain))


KEYS = st.sampled_from([each.encode_name for each in fields(Config)] + ["url", "passwordFile", "port", "upstreams"])
VALUES = st.recursive(JSON, lambda inner: st.dictionaries(KEYS | TEXT, inner, max_size=2) | st.lists(inner, max_size=2))
DAMAGED = st.builds(
    lambda at, gone, put: SAVED.encode()[:at] + put + SAVED.encode()[at + gone :],
    st.integers(0, len(SAVED)),
    st.integers(0, 5),
    st.binary(max_size=3),
)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.dictionaries(KEYS, VALUES, max_size=2).map(json.dumps) | DAMAGED)
def test_any_file_loads_or_is_refused_by_name(load, content):
    try:
        assert isinstance(load(content), Config)
    except UsageError as error:
        assert "options.jsonc: " in str(error)
