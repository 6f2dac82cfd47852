"""DSPy. Examples are a predictor's demos."""

import dspy
from job import MAX_CALLS, MAX_TOKENS, NEAREST, QUERY_SCHEMA, calc


def _configure_dspy(job, **options):
    # DSPy can select a slot only through LiteLLM. It runs last, so the server assigns it the remaining slot.
    limits = {"temperature": 0, "max_tokens": MAX_TOKENS}
    model = dspy.LM(f"openai/{job.model}", "chat", api_base=job.url, api_key="none", cache=False, **limits)
    dspy.configure(lm=model, **options)


def create_agent(job):
    _configure_dspy(job)
    program = dspy.ReAct(dspy.Signature("question -> answer", job.instruction), [calc], max_iters=MAX_CALLS + 1)
    return lambda question: program(question=question).answer


def create_one_call(job):
    """One predictor writes the query or the program, and its result is the answer."""
    return _create_query_predictor(job) if job.database else _create_program_predictor(job)


def _create_program_predictor(job):
    """The prompt includes all examples."""
    _configure_dspy(job)
    reasons = any(example.reasoning for example in job.examples)
    predict = dspy.Predict(dspy.Signature(f"question -> {'reasoning, ' if reasons else ''}python", job.instruction))
    predict.demos = [dspy.Example(**item._asdict(), python=item.query) for item in job.examples]
    return lambda question: job.run_query(predict(question=question).python.removeprefix("```python").strip("`"))


def _create_query_predictor(job):
    """KNNFewShot around a predictor that is constrained to the tool's schema."""
    _configure_dspy(job, adapter=dspy.JSONAdapter())
    # DSPy does not request this by default for an unknown model.
    constrained = {"type": "json_schema", "json_schema": {"name": "sql", "schema": QUERY_SCHEMA}}
    predict = dspy.Predict(dspy.Signature("question -> query", job.instruction), response_format=constrained)
    examples = [dspy.Example(**example._asdict()).with_inputs("question") for example in job.examples]
    embedder = dspy.Embedder(lambda texts: [job.vectors[t.removeprefix("question: ")] for t in texts], caching=False)
    # Bootstrapping would run the model on each example again for every question.
    program = dspy.KNNFewShot(NEAREST, examples, embedder, max_bootstrapped_demos=0).compile(predict)
    return lambda question: job.run_query(program(question=question).query)
