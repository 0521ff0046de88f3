"""Calling a model on a test's server, and the responses that such a server gives."""

import asyncio
from pathlib import Path

from selfgym import Message
from selfgym.core.messages import Request
from selfgym.models.config import ModelConfig
from selfgym.models.registry import open_model
from support.server import Raw, Server

HELLO = Request((Message("system", "Be kind."), Message("user", "Hello")))
LONG = "A long and stable history.\n\n" * 2_000
# The settings that choose each API.
APIS = {
    "chat": {"name": "openai/m"},
    "responses": {"name": "openai/m", "api": "responses"},
    "messages": {"name": "anthropic/m"},
}


def talk(server, *requests, name="openai/m", together=False, **settings):
    """Checks the model as a run does, sends the requests (by default one), and returns the replies."""

    async def send_all():
        config = ModelConfig(**{"name": name, "base_url": server.url, **settings})
        model = open_model(config, Path(), "test")
        try:
            await model.check()
            if together:
                return await asyncio.gather(*map(model.complete, requests))
            return [await model.complete(request) for request in requests or [HELLO]]
        finally:
            await model.close()

    return asyncio.run(send_all())


def serving(*replies, **options):
    """A server that gives each reply in turn, and then repeats the last one."""
    server = Server(lambda body: replies[min(len(server.requests), len(replies)) - 1], **options)
    return server


def completion(message, finish="stop", **more):
    """A Chat Completions response that is not streamed."""
    return Raw(200, {"choices": [{"message": message, "finish_reason": finish}], **more})


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})
