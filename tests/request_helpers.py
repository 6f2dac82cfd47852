"""Helpers that read a model request, and the name of a small real model for tests that ignore accuracy."""

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def extract_question(request):
    """Return the first line of the last user message that is neither a result nor a note."""
    if isinstance(request, dict):
        turns = [(message["role"], message["content"]) for message in request["messages"]]
    else:
        turns = [(message.role, message.text) for message in request.prompt]
    user_messages = [text for role, text in turns if role == "user" and not text.startswith(("#", "Note:"))]
    return user_messages[-1].partition("\n")[0]
