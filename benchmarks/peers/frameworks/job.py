"""The server, tool, examples and limits that all frameworks share."""

import ast
import json
import math
import operator
import re
import runpy
import sqlite3
import sys
from contextlib import closing
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

MAX_CALLS = 3
MAX_TOKENS = 700
"""The limit for one reply."""
NEAREST = 3


QUERY_SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string"}},
    "required": ["query"],
    "additionalProperties": False,
}

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}


def calc(expression: str) -> str:
    """Evaluate arithmetic.

    Args:
        expression: Numbers and operators.
    """

    def evaluate_node(node):
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.UnaryOp(operation, operand):
                return _OPERATORS[type(operation)](evaluate_node(operand))
            case ast.BinOp(left, operation, right):
                return _OPERATORS[type(operation)](evaluate_node(left), evaluate_node(right))
        raise ValueError("not arithmetic")

    code = re.sub(r"[,$]", "", expression.partition("=")[0]).replace("^", "**").replace("×", "*")
    try:
        return f"{evaluate_node(ast.parse(code.strip(), mode='eval').body):.15g}"
    except SyntaxError, ValueError, KeyError, ArithmeticError:
        return "Error: write only numbers and operators."


@cache
def load_functions(path):
    """The read-only functions in a file of ART tools, for a process that does not have ART."""

    def tool(read_only=False, **_):
        return lambda function: function if read_only else None

    sys.modules["art"] = SimpleNamespace(tool=tool, ToolError=ValueError)
    return {function.__name__: function for function in runpy.run_path(path)["TOOLS"] if function} if path else {}


class Example(NamedTuple):
    question: str
    query: str
    """SQL, or Python whose last line gives the answer."""
    reasoning: str = ""


class Job(NamedTuple):
    framework: str
    mode: str
    url: str
    model: str
    instruction: str = "Answer the question."
    examples: list[Example] = ()
    library: str = ""
    """A directory that holds the examples as an ART task."""
    database: str = ""
    """If there is no database, the peers write Python."""
    tools: str = ""
    """A file with a list of TOOLS."""
    vectors: dict[str, list[float]] | None = None
    """Precomputed for every question and example, so that the peers' retrieval time is negligible."""
    slot: int | None = None
    """The llama-server slot. Each framework has a separate slot, so that interleaved runs keep their KV caches."""

    @classmethod
    def from_json(cls, line):
        job = cls(**json.loads(line))
        return job._replace(examples=[Example(*example) for example in job.examples])

    @property
    def sampling(self):
        """The sampling parameters, as keyword arguments for a model."""
        pinned = {} if self.slot is None else {"extra_body": {"id_slot": self.slot}}
        return {"temperature": 0, "max_tokens": MAX_TOKENS, **pinned}

    def find_nearest(self, question):
        """Return the examples nearest to a question, the nearest last, or all of them as a cacheable prefix."""
        if not self.vectors:
            return self.examples

        def compute_similarity(example):
            return math.sumprod(self.vectors[question], self.vectors[example.question])

        return sorted(self.examples, key=compute_similarity)[-NEAREST:]

    def format_reply(self, example):
        if self.database:
            return json.dumps({"query": example.query})
        return f"{example.reasoning}\n```python\n{example.query}\n```".lstrip()

    def run_block(self, reply: str) -> str:
        return self.run_query(re.search(r"```python\n(.*?)```", reply, re.DOTALL)[1])

    def run_query(self, query):
        if not self.database:
            from smolagents.local_python_executor import LocalPythonExecutor

            execute = LocalPythonExecutor([], additional_functions=load_functions(self.tools))
            execute.send_tools({})
            execution = execute(query)
            return str(execution.logs.split()[-1] if execution.output is None else execution.output)
        with closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True)) as connection:
            return ", ".join(str(value) for row in connection.execute(query) for value in row)

    @property
    def tool(self):
        def sql(query: str) -> str:
            """Run a query.

            Args:
                query: One SELECT.
            """
            return self.run_query(query)

        return sql
