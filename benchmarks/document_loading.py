"""CPU time and peak memory of a first search: python benchmarks/document_loading.py DATA_DIRECTORY

Each document has three paragraphs of the HotpotQA corpus. The vector and text caches start empty.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import textwrap
from html import escape
from pathlib import Path

from art import cache_folder

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from documents import assemble_pdf, create_docx, create_paragraph, create_pdf_stream, create_run, draw_text

FORMATS = ("txt", "md", "html", "docx", "pdf")
PARAGRAPHS_PER_DOCUMENT = 3


def render_page(paragraphs: list[str]) -> str:
    text = " ".join(paragraphs).encode("ascii", "ignore").decode().translate(dict.fromkeys(map(ord, "()\\")))
    lines = textwrap.wrap(text, 85)
    return create_pdf_stream("".join(draw_text(line, y=780 - 14 * index) for index, line in enumerate(lines)))


def render_document(file_format: str, paragraphs: list[str]) -> bytes:
    if file_format == "docx":
        return create_docx(*(create_paragraph(create_run(escape(text))) for text in paragraphs))
    if file_format == "pdf":
        starts = range(0, len(paragraphs), PARAGRAPHS_PER_DOCUMENT)
        return assemble_pdf(
            [render_page(paragraphs[start : start + PARAGRAPHS_PER_DOCUMENT]) for start in starts]
        ).encode()
    if file_format == "html":
        return "".join(f"<p>{escape(text)}</p>" for text in paragraphs).encode()
    return "\n\n".join(paragraphs).encode()


def measure_search(corpus: list[str], formats: list[str], file_count: int, paragraph_count: int) -> str:
    generator = random.Random(0)
    with tempfile.TemporaryDirectory() as directory:
        documents = Path(directory, "documents")
        documents.mkdir()
        for number in range(file_count):
            file_format = formats[number % len(formats)]
            paragraphs = [f"Item {number}-{index}: {generator.choice(corpus)}" for index in range(paragraph_count)]
            (documents / f"{number}.{file_format}").write_bytes(render_document(file_format, paragraphs))
        shutil.copytree(cache_folder() / "embedders", Path(directory, "cache", "embedders"))
        command = [sys.executable, "-m", "art", "tools", "run", "search", "Who directed it?", "--docs", documents]
        environment = os.environ | {"ART_CACHE_DIR": str(Path(directory, "cache"))}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The search failed.")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS, help="files alternate between these")
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--paragraphs", type=int, default=PARAGRAPHS_PER_DOCUMENT, help="in each file")
    arguments = parser.parse_args()
    with (arguments.data / "corpora" / "hotpotqa.jsonl").open(encoding="utf-8") as file:
        corpus = [json.loads(line)["text"] for line in file]
    print(measure_search(corpus, arguments.formats, arguments.files, arguments.paragraphs))


if __name__ == "__main__":
    main()
