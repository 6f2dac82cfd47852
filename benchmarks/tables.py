"""The CPU time and memory that loading tables takes: python benchmarks/tables.py"""

import csv
import random
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import openpyxl

from art import ToolSetup
from art.sources.builtin import SOURCE_FACTORIES


def generate_orders(count, european=False):
    generator = random.Random(1)
    yield ["id", "customer", "day", "total"]
    for number in range(count):
        month = generator.randint(1, 12)
        day = generator.randint(1, 28)
        total = f"{generator.random() * 1000:.2f}"
        plain = [f"2024-{month:02}-{day:02}", total]
        local = [f"{day}.{month}.2024", f"{total.replace('.', ',')} €"]
        yield [number, f"c{generator.randrange(50_000)}", *(local if european else plain)]


def generate_wide_rows(count):
    generator = random.Random(1)
    return [
        [f"h{index}" for index in range(count)],
        *([generator.randrange(1000) for _ in range(count)] for _ in range(20)),
    ]


def save_table(path, rows):
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(path)
    return path


CASES = {
    "CSV of 4 columns": ("t.csv", generate_orders, 100_000),
    "The same with `31.1.2024` and `9,50 €`": ("t.csv", lambda count: generate_orders(count, european=True), 100_000),
    "A workbook of 4 columns": ("t.xlsx", generate_orders, 20_000),
    "CSV of 20 rows, by its columns": ("t.csv", generate_wide_rows, 400),
}


def measure_loading(path, warmup_path):
    """Return the CPU seconds and the growth of peak memory in MB for loading `path`, excluding imports."""
    SOURCE_FACTORIES["sql"](ToolSetup("sql", {}, (), (warmup_path,), None, None))
    start_memory = read_peak_megabytes()
    start_time = time.process_time()
    SOURCE_FACTORIES["sql"](ToolSetup("sql", {}, (), (path,), None, None))
    return time.process_time() - start_time, read_peak_megabytes() - start_memory


def read_peak_megabytes():
    """Read the peak resident memory from Linux's /proc. `ru_maxrss` would include the parent process's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def run_case(name, generate_rows, size):
    """Measure one size in a new process, so that earlier cases do not affect its peak memory."""
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1) as executor:
        path = save_table(Path(directory, name), generate_rows(size))
        warmup_path = save_table(Path(directory, f"warmup_{name}"), generate_rows(2))
        seconds, megabytes = executor.submit(measure_loading, path, warmup_path).result()
    return f"{seconds:.2f} s, {megabytes:.0f} MB"


if __name__ == "__main__":
    for label, (name, generate_rows, size) in CASES.items():
        results = [run_case(name, generate_rows, size * factor) for factor in (1, 10)]
        print(f"| {label} | {size:,} | {' | '.join(results)} |")
