"""Ranking, caching and warnings of the search tool."""

import gzip
import json
import os
import stat

import pytest
from documents import (
    EMBEDDER,
    REFUNDS,
    SHIPPING,
    create_pdf,
)
from shipped_tools import DEFINITIONS, get_error, get_result, run_tool

from art import SetupError, ToolSetup


class RecordingEmbedder:
    identity = EMBEDDER.identity

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return EMBEDDER.embed(texts)


@pytest.fixture
def cache_directory(monkeypatch, tmp_path_factory):
    EMBEDDER.embed(["The model is loaded before the cache directory moves."])
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ART_CACHE_DIR", str(directory))
    return directory


def test_no_tool_without_documents():
    assert DEFINITIONS["search"].build(ToolSetup("search", {}, (), (), EMBEDDER, None)) is None


def test_finds_passage_by_embedding_with_source(write_file, build_index):
    write_file("policies/refunds.md", REFUNDS)
    write_file("shipping.txt", SHIPPING)
    build_index()
    outcome = run_tool("search", "Can I get my money back?")
    assert outcome.value == ["Refunds: You may return an item within 30 days for a full refund."]
    assert outcome.sources == ("policies/refunds.md",)
    assert outcome.text == f"(policies/refunds.md) {outcome.value[0]}"


def test_finds_passage_by_exact_code(write_file, build_index):
    write_file(
        "parts.jsonl",
        "\n".join(
            json.dumps({"id": number, "text": f"Part ZX{number} is in bin {number * 7}."}) for number in range(150)
        ),
    )
    build_index()
    assert run_tool("search", "Where is ZX87?").sources[0] == "parts.jsonl#87"


def test_unrelated_query_finds_nothing(write_file, build_index):
    write_file("refunds.md", REFUNDS)
    build_index()
    outcome = run_tool("search", "Who painted the Mona Lisa?")
    assert (outcome.value, outcome.sources, outcome.text) == ([], (), "Nothing related was found.")


@pytest.mark.parametrize(
    ("texts", "queries"),
    [
        (
            ["ร้านปิดทุกวันจันทร์", "ห้องสมุดอยู่ชั้นสามของอาคาร", "บัตรสมาชิกราคาสองร้อยบาท"],
            ["ร้านปิดวันไหน", "ห้องสมุด", "สมัครสมาชิกเท่าไร"],
        ),
        (
            ["가게는 월요일에 쉽니다.", "도서관은 삼층에 있습니다.", "회원권은 이만 원입니다."],
            ["월요일", "도서관이 어디예요?", "회원권 가격"],
        ),
        (["商店每周一休息。", "图书馆在三楼。", "会员卡两百元。"], ["商店哪天休息？", "图书馆", "会员多少钱？"]),
        (
            ["Магазин закрыт по средам.", "Библиотека наверху.", "Абонемент стоит сто рублей."],
            ["часы магазина", "Где библиотеку найти?", "цена абонемента"],
        ),
    ],
)
def test_non_latin_scripts_match_by_ngrams(write_file, build_index, texts, queries):
    for number, text in enumerate(texts):
        write_file(f"{number}.txt", text)
    build_index()
    assert [run_tool("search", query).value[0] for query in queries] == texts
    assert run_tool("search", "καλημέρα").value == []


def test_deleted_document_is_evicted_from_cache(write_file, build_index, cache_directory):
    write_file("refunds.md", REFUNDS)
    secret = write_file("secret.md", SHIPPING)
    build_index()

    def read_cached_text():
        return "".join(
            gzip.decompress(entry.read_bytes()).decode() for entry in (cache_directory / "documents").iterdir()
        )

    assert SHIPPING in read_cached_text()
    secret.unlink()
    run_tool("search", "refund")
    assert (SHIPPING in read_cached_text(), "full refund" in read_cached_text()) == (False, True)


def test_excerpt_has_best_sentence_and_value_has_passage(write_file, build_index):
    filler = [f"Rule {number} of the harbour concerns the mooring of boats." for number in range(60)]
    write_file("rules.txt", " ".join([*filler[:45], "Dr. Vik keeps the lighthouse key.", *filler[45:]]))
    build_index(count=1, length=100)
    outcome = run_tool("search", "Who keeps the lighthouse key?")
    assert outcome.text == f"(rules.txt) Dr. Vik keeps the lighthouse key. {filler[45]}"
    assert filler[47] in outcome.value[0]
    assert filler[0] not in outcome.value[0]


def test_unbroken_text_fits_result_limit(write_file, build_index):
    for number in range(3):
        write_file(f"{'long name ' * 20}{number}.md", f"# {'Parcel ' * 50}\n{f'parcel{number} post ' * 300}")
    build_index()
    outcome = run_tool("search", "parcel post")
    assert (len(outcome.sources), outcome.shortened) == (3, False)


def test_query_resolves_step_references(write_file, build_index):
    write_file("shipping.txt", SHIPPING)
    build_index()
    assert "five working days" in get_result("search", "delivery to #1", "Norway")


def test_file_changes_apply_to_next_run(write_file, build_index):
    shipping = write_file("shipping.txt", SHIPPING)
    build_index()
    original_status = shipping.stat()
    write_file("shipping.txt", SHIPPING.replace("five", "nine"))
    os.utime(shipping, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    assert "nine working days" in get_result("search", "parcels to Norway")
    shipping.unlink()
    assert run_tool("search", "parcels to Norway").value == []
    write_file("refunds.md", REFUNDS)
    assert run_tool("search", "refund").sources == ("refunds.md",)


def test_only_new_passages_are_embedded(write_file, build_index, cache_directory):
    write_file("refunds.md", REFUNDS)
    build_index()
    write_file("shipping.txt", SHIPPING)
    build_index(embedder=(embedder := RecordingEmbedder()))
    assert embedder.texts == [SHIPPING]


def test_cache_entry_is_private_and_rebuilt_if_corrupt(write_file, build_index, cache_directory):
    write_file("manual.pdf", create_pdf(SHIPPING))
    build_index()
    [entry] = (cache_directory / "documents").iterdir()
    original_status = entry.stat()
    assert stat.S_IMODE(original_status.st_mode) == 0o600
    build_index()
    assert entry.stat().st_ino == original_status.st_ino
    entry.write_bytes(entry.read_bytes()[:-20] + bytes(20))
    build_index()
    assert run_tool("search", "parcels to Norway").value == [SHIPPING]


def test_hidden_files_are_not_indexed(write_file, build_index):
    write_file(".secret.txt", SHIPPING)
    write_file(".git/notes.txt", SHIPPING)
    write_file("refunds.md", REFUNDS)
    build_index()
    assert run_tool("search", "parcels to Norway").value == []


def test_invalid_path_or_setting_raises_setup_error(write_file, build_index, tmp_path):
    with pytest.raises(SetupError, match="nowhere does not exist"):
        build_index(tmp_path / "nowhere")
    with pytest.raises(SetupError, match=r"letter\.doc\b.*\.docx"):
        build_index(write_file("letter.doc", "x"))
    with pytest.raises(SetupError, match=r"tools\.search\.cuont"):
        build_index(cuont=2)


def test_empty_query_is_rejected(write_file, build_index):
    build_index(write_file("refunds.md", REFUNDS))
    assert "Write a question" in get_error("search", " ")


def test_title_mentioned_by_best_passage_ranks_second(build_index, tmp_path):
    pages = {
        f"Room {number}": f"The lamps of room {number} are ordered by whoever runs its desk." for number in range(30)
    }
    pages |= {"Buying": "Desk lamps are ordered from Sorrel Light.", "Sorrel Light (firm)": "Nia Brandt leads it."}
    lines = [json.dumps({"id": title, "title": title, "text": text}) for title, text in pages.items()]
    (tmp_path / "wiki.jsonl").write_text("\n".join(lines))
    build_index()
    lines = get_result("search", "Buying desk lamps: who is the supplier's boss?").splitlines()
    assert "Buying" in lines[0] and "Nia Brandt" in lines[1]


def test_large_collection_embeds_only_candidates(write_file, build_index, cache_directory):
    write_file(
        "parts.jsonl", "\n".join(json.dumps(f"Part ZX{number} is in bin {number * 7}.") for number in range(300))
    )
    write_file("refunds.md", REFUNDS)
    embedder = RecordingEmbedder()
    build_index(embedder=embedder, full_embedding_limit=1000)
    assert embedder.texts == []
    assert run_tool("search", "Can I get my money back?").sources == ("refunds.md",)
    assert len(embedder.texts) < 30
    assert run_tool("search", "Where is ZX87?").sources[0] == "parts.jsonl:88"
    assert run_tool("search", "Who painted the Mona Lisa?").value == []


def test_slow_indexing_logs_progress(write_file, build_index, caplog, monkeypatch):
    monkeypatch.setattr("art.sources.documents.progress._INITIAL_DELAY_SECONDS", 0)
    for number in range(201):
        write_file(f"{number}.txt", SHIPPING)
    with caplog.at_level("INFO", "art"):
        build_index()
    assert caplog.messages[0] == "Indexing documents: 200 files read"


def test_result_warns_of_unreadable_file_until_it_is_fixed(write_file, script_solver, tmp_path):
    write_file("refunds.md", REFUNDS)
    broken_path = write_file("terms.pdf", "%PDF-1.4 truncated")
    solver = script_solver(*["Q1: [search] refund period", "Ans: 30 days"] * 2, docs=tmp_path)
    [warning] = solver.solve("What is the refund period?").warnings
    assert "terms.pdf is excluded from the search: the PDF is damaged" in warning
    source = solver.libraries.get_snapshot().tools["search"].source
    assert [(file.name, file.passage_count) for file in source.list_files()] == [("refunds.md", 1), ("terms.pdf", 0)]
    broken_path.unlink()
    assert solver.solve("What is the refund period?").warnings == ()
