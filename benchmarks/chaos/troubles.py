"""Faults, oddities and people. Each yields the model's replies for as long as it lasts."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import TYPE_CHECKING

from tests.rig.model import Step, call, fail, finish, hang, pause, raw, say, think
from tests.rig.world import BUDGET

if TYPE_CHECKING:
    from .actor import Actor

Replies = Iterator[list[Step]]
Trouble = Callable[["Actor"], Replies]

LONG = int(2 * BUDGET)


def silence(a: Actor) -> Replies:
    yield [hang()]


def half_a_sentence(a: Actor) -> Replies:
    yield [a.dice.choice([say, think])("Half a sen"), hang()]


def keep_alives(a: Actor) -> Replies:
    yield [think("Hm"), *[raw(": processing"), pause(1)] * 600]


def silence_after_a_call(a: Actor) -> Replies:
    yield [a.command(), hang()]


def silence_inside_arguments(a: Actor) -> Replies:
    a.run.grace = 10 * BUDGET  # five budgets, doubled once
    yield [_piece(name="write", arguments='{"content": "Half a'), hang()]
    a.run.grace = 0


def command_hangs(a: Actor) -> Replies:
    yield [a.command()] * a.dice.randint(0, 1) + [a.shell(f"cat {a.run.pipe()} | head")]


def loop(a: Actor) -> Replies:
    told, began = a.told, time.time()
    for file in cycle(a.dice.choice(["a", "ab", "abc"])):
        if a.told > told:
            return
        a.run.active_at = began  # these requests lead nowhere
        yield [pause(0.7), call("read", **{a.path_key: str(a.run.directory / f"{file}.txt")})]


def babble(a: Actor) -> Replies:
    yield [a.dice.choice([say, think])("Wait, let me check the file once more. " * 40), pause(0.5)] * 600


def empty_answer(a: Actor) -> Replies:
    yield [finish("STOP", candidatesTokenCount=0) if a.gemini else finish("stop", completion_tokens=0)]


def all_thinking(a: Actor) -> Replies:
    yield [think("So."), finish("STOP", candidatesTokenCount=1, thoughtsTokenCount=30_000) if a.gemini else _limit(a)]


def token_limit(a: Actor) -> Replies:
    yield [say("The first half"), _limit(a)]


def outage(a: Actor) -> Replies:
    yield from [[fail(503, retry_after_ms="50")]] * (6 if a.generation == 1 else 11)


def message_into_a_stall(a: Actor) -> Replies:
    a.run.person.types(after=_moment(a))
    yield from half_a_sentence(a)


def slow_stream(a: Actor) -> Replies:
    yield [step for i in range(LONG) for step in (say(f"{i} "), pause(1))] + [a.shell("true")]


def large_file(a: Actor) -> Replies:
    start = _piece(name="write", arguments=f'{{"{a.path_key}": "{a.run.directory / a.name}.txt", "content": "')
    lines = [step for i in range(LONG) for step in (_piece(arguments=f"line {i}\\n"), pause(1))]
    yield [start, *lines, _piece(arguments='"}'), finish("tool_calls")]


def silent_build(a: Actor) -> Replies:
    yield [a.shell(f"mkdir -p out && sh -c 'sleep {LONG}'")]


def changing_poll(a: Actor) -> Replies:
    yield from [[a.shell(f"echo . >> {a.name}.poll; wc -l {a.name}.poll")]] * 6


def sleeping_poll(a: Actor) -> Replies:
    yield from [[a.shell("sleep 1; cat a.txt")]] * 6


def provider_wait(a: Actor) -> Replies:
    yield [fail(429, retry_after=str(LONG))]


def permission(a: Actor) -> Replies:
    a.run.person.answers("permission", a.session, after=LONG)
    yield [a.shell(f"touch guarded-{a.name}")]


def question(a: Actor) -> Replies:
    a.run.person.answers("question", a.session, after=LONG)
    options = [{"label": label, "description": label} for label in ("Left", "Right")]
    yield [call("question", questions=[{"question": "Which?", "header": "Way", "options": options}])]


def message_into_a_stream(a: Actor) -> Replies:
    a.run.person.types(after=_moment(a))
    yield from slow_stream(a)


def escape_in_a_stall(a: Actor) -> Replies:
    return _until_escape(a, [say("Half a sen"), hang()])


def escape_in_a_command(a: Actor) -> Replies:
    return _until_escape(a, [a.shell("sleep 60")])


def escape_in_a_provider_wait(a: Actor) -> Replies:
    return _until_escape(a, [fail(429, retry_after="60")])


def wrong_key(a: Actor) -> Replies:
    a.run.stop()
    yield [fail(401)]


def _until_escape(a: Actor, reply: list[Step]) -> Replies:
    a.run.person.escapes(after=_moment(a))
    while a.run.stopped_at is None:
        yield reply


def _moment(a: Actor) -> float:
    """Half of them fall close to the budget's end, to race with a recovery."""
    return a.dice.choice([a.dice.uniform(0.3, 1.5 * BUDGET), BUDGET + a.dice.uniform(-0.3, 0.5)])


def _limit(a: Actor) -> Step:
    return finish("MAX_TOKENS" if a.gemini else "length")


def _piece(**function: str) -> Step:
    head = {"id": "call_in_pieces", "type": "function"} if "name" in function else {}
    delta = {"tool_calls": [{"index": 0, "function": function} | head]}
    return raw("data: " + json.dumps({"choices": [{"index": 0, "delta": delta}]}))


FAULTS: list[Trouble] = [
    *[silence, half_a_sentence, keep_alives, silence_after_a_call, command_hangs, loop, babble] * 2,
    silence_inside_arguments,
]
ROOT_FAULTS: list[Trouble] = [*[empty_answer, all_thinking, token_limit, message_into_a_stall] * 2, outage]
ODDITIES: list[Trouble] = [slow_stream, large_file, silent_build, changing_poll, sleeping_poll, provider_wait]
ROOT_ODDITIES: list[Trouble] = [permission, question, message_into_a_stream]
ESCAPES: list[Trouble] = [escape_in_a_stall, escape_in_a_stall, escape_in_a_command, escape_in_a_provider_wait]
# Gemini sends a call in one piece.
OPENAI_ONLY = (silence_inside_arguments, large_file)
