"""A loopback server for each provider. Each rejects or ignores the same parameters as the real provider."""

from providers.script import CACHED_TOKEN_COUNT, EXPLANATION, SIGNATURE, ScriptedReply
from providers.server import SERVERS, Provider

__all__ = ["CACHED_TOKEN_COUNT", "EXPLANATION", "SERVERS", "SIGNATURE", "Provider", "ScriptedReply"]
