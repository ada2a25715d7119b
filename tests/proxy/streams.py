"""A model's answer in each format, as events in named stages, and a scripted model that can speak them all."""

import json

from tests.rig.model import ScriptedModel, cut, raw

FORMATS = ("gemini", "chat", "responses", "anthropic")


class AnyFormatModel(ScriptedModel):
    def _answer(self, path, headers, body):
        return super()._answer(path, headers, body | {"messages": body["input"]} if "input" in body else body)


def stages(format, text="Hello", tool=None, arguments=None):
    """Stage name to events. The stages are start, text, those of the tool's call if there is one, and finish."""
    whole = json.dumps(arguments or {})
    return globals()[f"_{format}"](text, tool, arguments, (whole[:-4], whole[-4:]))


def until_stage(answer, last):
    names = list(answer)
    return [event for name in names[: names.index(last) + 1] for event in answer[name]]


def sse(event):
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}"


def steps(format, events, then=None):
    """For the scripted model. A whole answer ends as its format does."""
    end = [then] if then else [raw("data: [DONE]"), cut()] if format == "chat" else [cut()]
    return [*(raw(sse(event)) for event in events), *end]


def _gemini(text, tool, arguments, halves):
    def parts(*parts, **more):
        return [{"candidates": [{"content": {"role": "model", "parts": list(parts)}} | more]}]

    call = {"whole call": parts({"functionCall": {"name": tool, "args": arguments}, "thoughtSignature": "c2ln"})}
    end = parts({"text": ""}, finishReason="STOP")
    return {"start": parts({"text": ""}), "text": parts({"text": text}), **(call if tool else {}), "finish": end}


def _chat(text, tool, arguments, halves):
    def delta(reason=None, **fields):
        return [{"choices": [{"index": 0, "delta": fields, "finish_reason": reason}]}]

    first = {"index": 0, "id": "call_1", "type": "function", "function": {"name": tool, "arguments": halves[0]}}
    call = {
        "half call": delta(tool_calls=[first]),
        "whole call": delta(tool_calls=[{"index": 0, "function": {"arguments": halves[1]}}]),
    }
    return {
        "start": delta(role="assistant", content=""),
        "text": delta(content=text),
        **(call if tool else {}),
        "finish": delta("tool_calls" if tool else "stop"),
    }


def _responses(text, tool, arguments, halves):
    def event(kind, **fields):
        return {"type": f"response.{kind}", **fields}

    response = {"id": "resp_1", "created_at": 1, "model": "m"}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": tool, "arguments": ""}
    pieces = [event("function_call_arguments.delta", item_id="fc_1", output_index=1, delta=half) for half in halves]
    done = item | {"arguments": "".join(halves), "status": "completed"}
    call = {
        "half call": [event("output_item.added", output_index=1, item=item), pieces[0]],
        "whole call": [pieces[1], event("output_item.done", output_index=1, item=done)],
    }
    said = message | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
    return {
        "start": [event("created", response=response), event("in_progress", response=response)],
        "text": [
            event("output_item.added", output_index=0, item=message),
            event("output_text.delta", item_id="msg_1", output_index=0, content_index=0, delta=text),
            event("output_item.done", output_index=0, item=said),
        ],
        **(call if tool else {}),
        "finish": [event("completed", response=response | {"usage": {"input_tokens": 9, "output_tokens": 9}})],
    }


def _anthropic(text, tool, arguments, halves):
    def block(kind, index, **fields):
        return {"type": f"content_block_{kind}", "index": index, **fields}

    usage = {"input_tokens": 9, "output_tokens": 9}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    use = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": {}}
    pieces = [block("delta", 1, delta={"type": "input_json_delta", "partial_json": half}) for half in halves]
    call = {"half call": [block("start", 1, content_block=use), pieces[0]], "whole call": [pieces[1], block("stop", 1)]}
    reason = {"stop_reason": "tool_use" if tool else "end_turn"}
    return {
        "start": [{"type": "message_start", "message": message}, {"type": "ping"}],
        "text": [
            block("start", 0, content_block={"type": "text", "text": ""}),
            block("delta", 0, delta={"type": "text_delta", "text": text}),
            block("stop", 0),
        ],
        **(call if tool else {}),
        "finish": [{"type": "message_delta", "delta": reason, "usage": usage}, {"type": "message_stop"}],
    }
