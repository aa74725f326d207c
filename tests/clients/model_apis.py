"""The four model APIs that the clients speak, as far as a scripted model needs them.

Each has `read`, which gives a request's `Turn`, and `answer`, which gives the events of a stream
that holds one tool call, or else a final text. Where a client asks for no stream, `whole` makes one
answer of those events.
"""

import json
from dataclasses import dataclass, field

FINAL_TEXT = "The model has finished."


@dataclass
class Turn:
    """What one request shows the model."""

    tools: dict = field(default_factory=dict)
    """Each tool's definition, by the name that the client gave it."""
    said: list = field(default_factory=list)
    """The texts of the user's messages."""
    results: list = field(default_factory=list)
    """The text of each tool result so far."""
    body: dict = field(default_factory=dict, repr=False)


def text_of(content):
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if "text" in block)


class Anthropic:
    path = "/v1/messages"

    @staticmethod
    def read(body):
        turn = Turn({tool["name"]: tool for tool in body.get("tools", ())}, body=body)
        for message in body["messages"]:
            if message["role"] == "user":
                turn.said.append(text_of(message["content"]))
            if not isinstance(message["content"], str):
                results = (each for each in message["content"] if each["type"] == "tool_result")
                turn.results += (text_of(each.get("content")) for each in results)
        return turn

    @staticmethod
    def answer(turn, name, arguments):
        if name:
            block = {"type": "tool_use", "id": f"toolu_{len(turn.results)}", "name": name}
            block["input"] = {}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": FINAL_TEXT}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(turn.results)}", "type": "message", "role": "assistant"}
        message |= {"model": turn.body["model"], "content": [], "usage": usage}
        stop = {"stop_reason": "tool_use" if name else "end_turn"}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    """OpenAI's newer API. A tool inside a namespace is named `NAMESPACE.TOOL` here."""

    path = "/v1/responses"

    @staticmethod
    def read(body):
        turn = Turn(body=body)
        for tool in body.get("tools", ()):
            if tool["type"] == "namespace":
                turn.tools |= {f"{tool['name']}.{each['name']}": each for each in tool["tools"]}
            else:
                turn.tools[tool.get("name", tool["type"])] = tool
        for item in body["input"]:
            if item.get("role") == "user":
                turn.said.append(text_of(item["content"]))
            elif item.get("type") == "function_call_output":
                turn.results.append(text_of(item["output"]))
        return turn

    @staticmethod
    def answer(turn, name, arguments):
        if name:
            namespace, _, tool = name.rpartition(".")
            item = {"type": "function_call", "call_id": f"call_{len(turn.results)}", "name": tool}
            item |= {"arguments": json.dumps(arguments)}
            item |= {"namespace": namespace} if namespace else {}
        else:
            content = [{"type": "output_text", "text": FINAL_TEXT, "annotations": []}]
            item = {"type": "message", "role": "assistant", "id": "msg_0", "content": content}
            item["status"] = "completed"
        response = {"id": f"resp_{len(turn.results)}", "object": "response", "created_at": 1}
        response |= {"model": turn.body["model"], "output": [item]}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]

    @staticmethod
    def whole(events):
        return events[-1]["response"]


class ChatCompletions:
    """OpenAI's older API, which most other providers imitate."""

    path = "/v1/chat/completions"

    @staticmethod
    def read(body):
        tools = (tool[tool["type"]] for tool in body.get("tools") or ())
        turn = Turn({tool["name"]: tool for tool in tools}, body=body)
        for message in body["messages"]:
            if message["role"] == "user":
                turn.said.append(text_of(message["content"]))
            elif message["role"] == "tool":
                turn.results.append(text_of(message["content"]))
        return turn

    @staticmethod
    def answer(turn, name, arguments):
        delta = {"role": "assistant", "content": None if name else FINAL_TEXT}
        if name:
            call = {"index": 0, "id": f"call_{len(turn.results)}", "type": "function"}
            call["function"] = {"name": name, "arguments": json.dumps(arguments)}
            delta["tool_calls"] = [call]
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if name else "stop"}
        chunk = {"id": f"chat_{len(turn.results)}", "object": "chat.completion.chunk", "created": 1}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return [chunk | {"model": turn.body["model"], "choices": [choice], "usage": usage}]

    @staticmethod
    def whole(events):
        (chunk,) = events
        choices = [{"message": each.pop("delta"), **each} for each in chunk["choices"]]
        return chunk | {"object": "chat.completion", "choices": choices}


class Gemini:
    path = "/v1beta/models/{model}:streamGenerateContent"

    @staticmethod
    def read(body):
        groups = (group.get("functionDeclarations", ()) for group in body.get("tools", ()))
        turn = Turn({tool["name"]: tool for group in groups for tool in group}, body=body)
        for message in body["contents"]:
            if message["role"] == "user":
                turn.said.append(text_of(message["parts"]))
            for part in message["parts"]:
                if result := part.get("functionResponse"):
                    turn.results.append("\n".join(map(str, result["response"].values())))
        return turn

    @staticmethod
    def answer(turn, name, arguments):
        part = {"functionCall": {"name": name, "args": arguments}} if name else {"text": FINAL_TEXT}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate]}]


APIS = (Anthropic, Responses, ChatCompletions, Gemini)
