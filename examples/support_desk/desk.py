"""A support desk: python desk.py CUSTOMER QUESTION"""

import json
import sys
from pathlib import Path

from art import Solver

customer, question = sys.argv[1:]
signed_in = {"customer": customer}

with Solver(project=Path(__file__).parent) as solver:
    result = solver.solve(question, context=signed_in)
    while result.pending:
        # A real desk would store this, and resume when a supervisor gets to it, perhaps in another process.
        saved = json.dumps(result.paused)
        decision = input(f"Approve {result.pending.tool} {result.pending.arguments}? [y/N] ")
        result = solver.resume(json.loads(saved), approved=decision.strip() == "y", context=signed_in)

print(result.answer or f"No answer ({result.status}): {result.reason}")
for source in result.sources:
    print(f"Source: {source}")
