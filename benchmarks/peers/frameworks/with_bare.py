"""No framework: the requests and tool calls that any of them must make."""

import json

import httpx2
from job import calc


def create_agent(job):
    client = httpx2.Client(base_url=job.url)
    parameters = {"type": "object", "properties": {"expression": {"type": "string"}}, "required": ["expression"]}
    tools = [{"type": "function", "function": {"name": "calc", "parameters": parameters}}]

    def ask(question):
        messages = [{"role": "user", "content": question}]
        while True:
            reply = client.post("/chat/completions", json={"model": job.model, "messages": messages, "tools": tools})
            messages.append(message := reply.json()["choices"][0]["message"])
            if not message.get("tool_calls"):
                return message["content"]
            [call] = message["tool_calls"]
            result = calc(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    return ask
