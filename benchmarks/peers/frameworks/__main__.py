"""Runs one framework in a subprocess. Reads a job and then questions, and prints answers, as JSON Lines."""

import json
import sys
import time
from importlib import import_module

from job import Job

job = Job.from_json(sys.stdin.readline())
results = sys.stdout
sys.stdout = sys.stderr
ask = getattr(import_module(f"with_{job.framework}"), f"create_{job.mode}")(job)
print(json.dumps({"ready": True}), file=results, flush=True)
for question in map(json.loads, sys.stdin):
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    try:
        answer = ask(question)
        error = None
    except Exception as failure:  # An exception counts as a wrong answer.
        answer = None
        error = f"{type(failure).__name__}: {failure}"[:300]
    cost = {"seconds": time.perf_counter() - start_time, "cpu": time.process_time() - start_cpu_time}
    print(json.dumps({"answer": answer if answer is None else str(answer), "error": error, **cost}), file=results)
    results.flush()
