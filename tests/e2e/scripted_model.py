"""A model on loopback that follows a script, with Anthropic's Messages and OpenAI's Responses.

    model = start(ScriptedModel(authority.issue("model.test")))
    model.script = [Answer("Testing.", run="make test"), Answer("Done.")]

It keeps no state: a conversation that has N answers gets the script's next. So a retry, a rewind
and a fork get what they would from a real model, and a test can change the script meanwhile.
"""

import http.server
import json
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from outside import NEAR, Server

Json = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    text: str
    run: str | None = None  # A command for the agent's shell tool.


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict[str, str]  # By their names in lower case.
    body: bytes


class ScriptedModel(Server):
    def __init__(self, certificate: Path) -> None:
        super().__init__(self._serve)
        self.script: list[Answer] = []
        self.requests: list[Request] = []
        self.answered: list[
            int
        ] = []  # Places in the script, in the order that they were asked for.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, certificate.with_suffix(".key"))

    def respond(self, request: Request) -> tuple[int, str, str]:
        """The status, the content type and the body."""
        self.requests.append(request)
        path = request.path.partition("?")[0]
        if path.endswith("/messages/count_tokens"):
            return 200, "application/json", '{"input_tokens": 100}'
        if request.method != "POST" or not path.endswith(("/messages", "/responses")):
            return 404, "application/json", '{"error": {"message": "not in the script"}}'
        asked = json.loads(request.body)
        anthropic = path.endswith("/messages")
        history = asked["messages" if anthropic else "input"]
        place = sum(item.get("role") == "assistant" for item in history)
        # Agents also ask for titles and summaries, with no tools, or in a format.
        tools = _tool_names(asked)
        if tools and "format" not in asked.get("text", {}):
            self.answered.append(place)
            answer = self.script[place] if place < len(self.script) else Answer("Nothing is left.")
        else:
            answer = Answer("An aside.")
        name = f"{place}n{len(self.requests)}"
        if anthropic:
            whole = _message(name, asked["model"], answer)
        else:
            whole = _response(name, asked["model"], answer, tools)
        if not asked.get("stream"):
            return 200, "application/json", json.dumps(whole)
        events = _message_events(whole) if anthropic else _response_events(whole)
        stream = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        return 200, "text/event-stream", stream

    def _serve(self, client: socket.socket) -> None:
        respond = self.respond

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def answer(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                status, kind, text = respond(Request(self.command, self.path, headers, body))
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(text.encode())

            do_GET = do_HEAD = do_POST = answer

            def log_message(self, *_: object) -> None:
                pass

        with self._tls.wrap_socket(client, server_side=True) as stream:
            Handler(stream, (NEAR, 0), self)


def _tool_names(asked: Json) -> set[str]:
    """Of the tools at any depth: Codex groups them, and may list them in its input."""
    names = set()
    for holder in (asked, *asked.get("input", [])):
        for tool in holder.get("tools") or []:
            names |= {tool.get("name", "")} | _tool_names(tool)
    return names


def _message(name: str, model: str, answer: Answer) -> Json:
    content: list[Json] = [{"type": "text", "text": answer.text}]
    if answer.run:
        call = {"id": f"toolu_{name}", "name": "Bash", "input": {"command": answer.run}}
        content.append({"type": "tool_use", **call})
    return {
        "id": f"msg_{name}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if answer.run else "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }


def _message_events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, kind, key, text = block | {"text": ""}, "text_delta", "text", block["text"]
        else:
            empty, kind, key = block | {"input": {}}, "input_json_delta", "partial_json"
            text = json.dumps(block["input"])
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for at in range(0, len(text), 8):
            delta = {"type": kind, key: text[at : at + 8]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _response(name: str, model: str, answer: Answer, tools: set[str]) -> Json:
    text = {"type": "output_text", "text": answer.text, "annotations": []}
    output: list[Json] = [
        {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": [text]}
    ]
    if answer.run:
        arguments = json.dumps({"cmd": answer.run, "yield_time_ms": 30000})
        if "exec_command" in tools:
            call = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        else:  # Codex's code mode, in which a script calls the tools.
            script = f"text(await tools.exec_command({arguments}))"
            call = {"type": "custom_tool_call", "name": "exec", "input": script}
        output.append(call | {"id": f"fc_{name}", "call_id": f"call_{name}"})
    return {
        "id": f"resp_{name}",
        "object": "response",
        "model": model,
        "status": "completed",
        "output": output,
        "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
    }


def _response_events(response: Json) -> Iterator[Json]:
    begun = response | {"status": "in_progress", "output": []}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(response["output"]):
        if item["type"] == "message":
            empty = item | {"content": []}
            yield {"type": "response.output_item.added", "output_index": index, "item": empty}
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield {
                "type": "response.output_text.delta",
                "delta": item["content"][0]["text"],
            } | place
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}
