import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.config import Config
from keepalive_daemon.proxy.purpose import is_agent_step
from keepalive_daemon.proxy.rawjson import parse
from keepalive_daemon.proxy.rewrite import rewrite
from tests.rig.gemini_rules import violations

REQUESTS = Path(__file__).with_name("requests")
NATIVE = "/google/v1beta/models/gemini-3.5-flash:streamGenerateContent"
CHAT = "/gateway/v1/chat/completions"
TEXT = "Continue from the evidence above. "
TEXT += "Treat the following tool result as the latest completed step for this generation."
BOUNDARY = {"role": "user", "parts": [{"text": TEXT}]}
# Where the boundary goes, and how often the tail repeats.
EXPECTED = {
    "same-call-2": None,
    "same-call-3": (5, 3),
    "reordered-keys-3": (5, 3),
    "same-batch-2": (3, 2),
    "cycle-ab-3": (11, 3),
    "poll-3": (5, 3),
    "repeats-before-user": None,
    "interrupt-empty-prompt": (5, 3),
    "image-read-3": (5, 3),
    "image-attached-3": (7, 3),
    "healthy-long": None,
    "length-cut-note": (5, 3),
    "stream-cut-note": (5, 3),
    "openai-same-call-3": (6, 3),
    "openrouter-same-call-3": (6, 3),
    "openai-image-attached-3": (8, 3),
    "ends-on-model": None,
}


def captured(name):
    return json.loads((REQUESTS / f"{name}.json").read_bytes())


def run(body, path=NATIVE, **options):
    document = parse(body if isinstance(body, bytes) else json.dumps(body).encode())
    return document and rewrite(path, document, Config(**options))


def sent(body, path=NATIVE, **options):
    done = run(body, path, **options)
    return json.loads(done.body) if done else body


def user(text):
    return {"role": "user", "parts": [{"text": text}]}


def step(names, before=()):
    """A model turn with one call for each letter, and its results."""
    calls = [{"functionCall": {"name": "read", "args": {"path": name}}} for name in names]
    calls[0]["thoughtSignature"] = "c2ln"
    results = [{"functionResponse": {"name": "read", "response": {}}} for _ in names]
    return [{"role": "model", "parts": [*before, *calls]}, {"role": "user", "parts": results}]


def history(steps):
    return {"contents": [user("go"), *(content for names in steps.split() for content in step(names))]}


def signed(body):
    return [i for i, content in enumerate(body["contents"]) if "thoughtSignature" in json.dumps(content)]


def without_signatures(value):
    if isinstance(value, list):
        return [without_signatures(item) for item in value]
    if isinstance(value, dict):
        signatures = ("thoughtSignature", "extra_content", "reasoning_details")
        return {key: without_signatures(item) for key, item in value.items() if key not in signatures}
    return value


@pytest.mark.parametrize("file", sorted(REQUESTS.rglob("*.json")), ids=lambda file: file.stem)
def test_captured_request(file):
    expected = json.loads(file.read_bytes())
    native = "contents" in expected
    done = run(file.read_bytes(), NATIVE if native else CHAT)
    if native:
        expected["generationConfig"].setdefault("thinkingConfig", {})["includeThoughts"] = False
    at, repeats = EXPECTED[file.stem[3:]] or (0, 0)
    turns = expected["contents" if native else "messages"]
    pruned = sum(turn != without_signatures(turn) for turn in turns[:at])
    if at:
        turns[:at] = [*without_signatures(turns[:at]), BOUNDARY if native else {"role": "user", "content": TEXT}]
    assert json.loads(done.body) == expected
    assert (done.repeats, done.pruned, done.thoughts_suppressed) == (repeats, pruned, native)
    if native:
        assert violations(expected) == violations(json.loads(file.read_bytes()))


@pytest.mark.parametrize(
    ("model", "boundary"),
    [
        ("gemini-3-pro-preview", True),
        ("gemini-10.1-flash", True),
        ("gemini-flash-latest", True),
        ("gemini-2.5-flash", False),
        ("gemini-1.5-pro-latest", False),
        ("gemini-exp-1206", False),
    ],
)
def test_only_gemini_3_and_later_get_a_boundary(model, boundary):
    vertex = f"/vertex/v1/projects/p/locations/global/publishers/google/models/{model}:generateContent"
    done = run(captured("v2-image-attached-3"), vertex)
    assert done.thoughts_suppressed
    assert bool(done.repeats) == boundary


def test_other_models_and_methods_are_left_alone():
    assert run(history("a a a"), "/gemini/v1beta/models/gemma-4:streamGenerateContent") is None
    assert run(history("a a a"), "/google/v1beta/models/gemini-3.5-flash:countTokens") is None
    assert run(captured("v2-openai-same-call-3") | {"model": "gpt-5"}, CHAT) is None


@pytest.mark.parametrize(
    ("steps", "options", "repeats"),
    [
        ("b a a a a", {}, 4),
        ("a a a b", {}, 0),
        ("a a", {"call_repeat": 2}, 2),
        ("a a a", {"call_repeat": 4}, 0),
        ("ab ba", {}, 0),
        ("ab ab ab ab ab ab", {"batch_repeat": 7}, 0),
        ("b a b a b", {}, 0),
        ("b a a b a a b a a", {}, 3),
        ("a b c d e " * 3, {}, 3),
        ("a b c d e f " * 3, {}, 0),
    ],
)
def test_what_counts_as_a_repeat(steps, options, repeats):
    assert run(history(steps), **options).repeats == repeats


def test_an_answer_ends_the_run_even_if_only_a_picture_follows():
    picture = {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "AA=="}}]}
    contents = [*history("a a")["contents"], {"role": "model", "parts": [{"text": "Done."}]}, picture, *step("a")]
    assert run({"contents": contents}).repeats == 0


@pytest.mark.parametrize(("prune", "left"), [("repeated", [1, 8]), ("all", [8]), ("none", [1, 3, 5, 8])])
def test_prune_modes(prune, left):
    assert signed(sent(history("b a a a"), prune=prune)) == left
    assert run(history("b a a a"), prune=prune).pruned == 4 - len(left)


def test_thought_suppression_can_be_turned_off():
    body = captured("v1-same-call-3")
    assert sent(body, disable_thought_suppression=True)["generationConfig"] == body["generationConfig"]
    assert run(captured("v1-same-call-2"), disable_thought_suppression=True) is None


def test_a_gateway_gets_no_thinking_setting_that_it_was_not_sent():
    body = {"model": "gemini-3.5-flash", "messages": [{"role": "user", "content": "go"}]}
    assert run(body | {"reasoning_effort": "high", "reasoning": {"effort": "high"}}, CHAT) is None
    asked = body | {"extra_body": {"google": {"thinking_config": {"thinking_level": "low", "include_thoughts": True}}}}
    thinking = sent(asked, CHAT)["extra_body"]["google"]["thinking_config"]
    assert thinking == {"thinking_level": "low", "include_thoughts": False}


def test_pruning_keeps_openrouters_readable_reasoning():
    body = captured("v2-openrouter-same-call-3")
    body["messages"][2]["reasoning_details"].insert(0, {"type": "reasoning.text", "text": "Hm", "signature": "c2ln"})
    assert sent(body, CHAT)["messages"][2]["reasoning_details"] == [{"type": "reasoning.text", "text": "Hm"}]


@pytest.mark.parametrize(
    "value",
    [
        "1" * 40,
        "0.1000000000000000055511151231257827",
        "1e999",
        "-0.0",
        r'"half \ud83d a pair"',
        r'{"\uDC00":"\\ud800 \\\ud800 \ud83d\ude00"}',
        '"é\u2028😀"',
    ],
)
def test_every_other_value_keeps_its_spelling(value):
    body = history("@ @ @") | {"unknown": "@", "generationConfig": {"unknown": "@"}}
    done = run(json.dumps(body).replace('"@"', value).encode())
    assert (done.repeats, done.pruned) == (3, 2)
    assert done.body.count(value.encode()) == 5


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"null",
        b'{"contents": []}',
        b'{"contents": "text"}',
        b'{"contents": [1]}',
        json.dumps({"messages": history("a a a")["contents"]}).encode(),
        b'{"contents": [{"parts": []}], "generationConfig": 7}',
        b'{"contents": ' + b"[" * 200_000 + b"]" * 200_000 + b"}",
        json.dumps(history("a a a")).encode()[:-1],
        json.dumps(history("a a a")).encode("utf-16"),
    ],
    ids=lambda body: repr(body[:30]),
)
def test_a_body_that_is_not_understood_is_not_rewritten(body):
    assert run(body) is None


SIGNED_EMPTY = {"text": "", "thoughtSignature": "c2ln"}
MEDIA = {"role": "user", "parts": [{"text": "Attached media from tool result:"}, {"inlineData": {"data": "AA=="}}]}
asides = st.lists(st.sampled_from([SIGNED_EMPTY, {"text": "Hm", "thought": True}, {"text": "So"}]), max_size=2)
steps = st.builds(step, st.sampled_from(["a", "a", "b", "ab"]), asides)
pieces = st.one_of(
    steps,
    st.builds(
        lambda cycle, rounds: [c for one in cycle * rounds for c in one], st.lists(steps, max_size=3), st.just(3)
    ),
    steps.map(lambda contents: [*contents, MEDIA]),
    st.sampled_from([user("again"), user("The previous response was interrupted.")]).map(
        lambda reply: [{"role": "model", "parts": [SIGNED_EMPTY]}, reply]
    ),
)
histories = st.lists(pieces, max_size=6).map(lambda some: {"contents": [user("go"), *(c for p in some for c in p)]})
options = st.fixed_dictionaries(
    {
        "prune": st.sampled_from(["repeated", "none", "all"]),
        "call_repeat": st.integers(2, 4),
        "batch_repeat": st.integers(2, 4),
        "disable_thought_suppression": st.booleans(),
    }
)


@given(histories, options)
def test_a_valid_history_stays_valid_and_twice_equals_once(body, options):
    assert violations(body) == []
    once = sent(body, **options)
    assert violations(once) == []
    assert run(once, **options) is None
    at = once["contents"].index(BOUNDARY) if BOUNDARY in once["contents"] else -1
    assert once["contents"][at + 1 :] == body["contents"][max(at, 0) :]


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["role", "text", "name"]), inner),
    max_leaves=4,
)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("name", ["v1-image-attached-3", "v2-openai-image-attached-3", "v2-openrouter-same-call-3"])
@given(st.integers(0, 10_000), anything)
def test_a_damaged_request_never_raises(name, where, value):
    body = captured(name)
    spots = list(places(body))
    parent, key = spots[where % len(spots)]
    parent[key] = copy.deepcopy(value)
    result = sent(body, NATIVE if "contents" in body else CHAT, prune="all")
    assert result.keys() >= body.keys()
    assert is_agent_step(parse(json.dumps(body).encode())) in (True, False)
