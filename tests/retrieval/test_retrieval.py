import os
import re
import sqlite3
import zlib

import numpy as np
import pytest

from art import SetupError, VectorIndex, tool
from art.retrieval.embedders import OnnxEmbedder, open_embedder


class WordEmbedder:
    def __init__(self, identity="words"):
        self.identity = identity
        self.embedded = []

    def embed(self, texts):
        self.embedded += texts
        vectors = np.zeros((len(texts), 64), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.split():
                vector[zlib.crc32((self.identity + word).encode()) % 64] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ART_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def library(write_file):
    write_file("library/pets/cats.art", "Input: How long do cats live?\nAns: a\nInput: What do kittens eat?\nAns: b\n")
    write_file("library/pets/dogs.art", "Input: How long do dogs sleep?\nAns: c\n")
    return write_file("library/tax.art", "Input: When is income tax due?\nAns: d\n").parent


def list_selected(solver, question, **options):
    return [(choice.task.name, choice.demonstration.answer) for choice in solver.prompt(question, **options)[1]]


def test_nearest_task_is_last(script_solver, library):
    solver = script_solver(library=library, related_tasks=1)
    assert list_selected(solver, "At what age do cats die?") == [("cats", "a"), ("cats", "b")]
    assert list_selected(solver, "At what age do cats die?", task="tax")[-1] == ("tax", "d")
    assert list_selected(solver, "At what age do cats die?", exclude_tasks=["pets"]) == []
    assert list_selected(solver, "At what age do cats die?", allow_tasks=["dogs"]) == [("dogs", "c")]
    with pytest.raises(SetupError, match="no task named 'cat'"):
        list_selected(solver, "q", exclude_tasks=["cat"])


def test_related_tasks_precede_nearest_task(script_solver, write_file):
    for name, animal in [("cats", "cats"), ("kittens", "the cats"), ("tax", "the tax office's forms")]:
        library = write_file(f"library/{name}.art", f"Input: Where do {animal} sleep at night?\nAns: x\n").parent
    assert list_selected(script_solver(library=library), "Where do my cats sleep at night?") == [
        ("kittens", "x"),
        ("cats", "x"),
    ]


def test_similar_questions_share_prompt_prefix(script_solver, library):
    solver = script_solver(library=library, related_tasks=0)
    first, second = (
        solver.prompt(question)[0].prompt for question in ("Do cats live long?", "What do my kittens eat?")
    )
    assert first[:-1] == second[:-1]
    assert [message.ends_prefix for message in first] == [True, False, False, False, True, False]


def test_large_task_selection_follows_shared_prefix(script_solver, library):
    request, choices = script_solver(library=library, demonstrations=1).prompt("What do kittens like to eat?")
    assert [choice.demonstration.answer for choice in choices] == ["b"]
    assert [message.ends_prefix for message in request.prompt] == [True, False, False, False]


def test_query_count_defaults_to_three(script_solver, write_file):
    columns = "pay age grade floor desk bonus leave hours rating shifts team locker badge".split()  # noqa: SIM905
    table = write_file(
        "staff.csv", f"name,{','.join(columns)}\nMarit{',1' * len(columns)}\nOsei{',2' * len(columns)}\n"
    )
    query = "Input: What is the {0} of Marit?\nQ1: [sql] SELECT {0} FROM staff WHERE name = 'Marit'\n#1: 1\nAns: #1\n"
    library = write_file("own/staff.art", "".join(map(query.format, columns))).parent

    def list_inputs(**settings):
        _, choices = script_solver(library=library, tables=[table], **settings).prompt("Osei earns how much?")
        return [choice.demonstration.input for choice in choices if choice.task.name == "staff"]

    assert (len(list_inputs()), list_inputs()[-1]) == (3, "What is the pay of Marit?")
    assert len(list_inputs(demonstrations=5)) == 5


@pytest.mark.parametrize(
    ("question", "task"),
    [
        ("Explain why the sky is blue", None),
        ("Write a haiku about autumn", None),
        ("What is 4% of 75?", "quick_sums"),
        ("what date is 3 weeks before 2 May 2031", "dates_and_times"),
        (
            "Ida had 14 more stamps than Jo, and lost half of them. She has 20 left. How many has Jo?",
            "word_problems",
        ),
    ],
)
def test_shipped_tasks_require_min_score(script_solver, question, task):
    assert {name for name, _ in list_selected(script_solver(shipped_tasks=True), question)} == (
        {task} if task else set()
    )


def test_instruction_matches_task_description(script_solver, write_file):
    library = write_file(
        "library/mood.art", "Description: Say whether reviews are kind.\nInput: Superb!\nAns: yes\n"
    ).parent
    solver = script_solver(library=library)
    assert list_selected(solver, "lid broke within days") == []
    assert list_selected(solver, "lid broke within days", describe="Say if reviews are kind.") == [("mood", "yes")]


@pytest.mark.parametrize(
    ("question", "task"),
    [("会议室明天还能预订吗", "rooms"), ("打印机又卡纸了", "printer"), ("給料はいつ振り込まれますか", "pay")],
)
def test_unspaced_scripts_match_by_tfidf(script_solver, write_file, question, task):
    write_file("library/rooms.art", "Input: 我想预订三楼的会议室\nAns: a\nInput: 会议室今天有空吗？\nAns: a\n")
    write_file("library/printer.art", "Input: 打印机没有墨了\nAns: b\nInput: 怎么连接打印机？\nAns: b\n")
    library = write_file(
        "library/pay.art", "Input: 今月の給料が少ないです\nAns: c\nInput: 給料日はいつですか\nAns: c\n"
    ).parent
    assert list_selected(script_solver(library=library), question)[-1][0] == task


def test_documents_get_default_demonstrations(script_solver, write_file):
    solver = script_solver(shipped_tasks=True, docs=[write_file("notes.txt", "The ferry sails at noon.")])
    assert "search" in solver.prompt("How many points did the visitors give away?")[1][0].demonstration.tool_names
    assert "calc" in solver.prompt("What is 4% of 75?")[1][-1].demonstration.tool_names


def test_user_task_is_selected_by_tool_use(script_solver, write_file):
    library = write_file(
        "mine/bells.art", "Input: What do the bells weigh?\nQ1: [search] bells\n#1: 9 t\nAns: 9 t\n"
    ).parent
    solver = script_solver(library=library, docs=[write_file("herd.md", "Ama leads.")], allow_tasks=["bells"])
    assert list_selected(solver, "Who leads giraffes?") == [("bells", "9 t")]


def test_document_hint_forces_search(script_solver, write_file):
    docs = write_file("rules.md", "# Late fees\n\nOverdue invoices are charged 1.5% interest a month.")
    solver = script_solver(shipped_tasks=True, docs=[docs])
    prompt, choices = solver.prompt("How much interest is due on a $640 invoice that is 3 months overdue?")
    assert "The documents are on this subject." in prompt.text
    assert "search" in choices[0].demonstration.tool_names
    solver.model.grammars = True
    assert "[decline]" not in solver.prompt("What interest do overdue invoices bear?")[0].grammar
    assert "[decline]" in solver.prompt("Who wrote our anthem?")[0].grammar
    assert "this subject" not in solver.prompt("What is 4% of 75?")[0].text


def test_near_demonstration_suppresses_hint_and_decline(script_solver, write_file):
    table = write_file("staff.csv", "name,desk\nAda,4\nBram,7\n")
    task_text = "Input: Which desk is Ada's?\nQ1: [sql] SELECT desk FROM staff WHERE name = 'Ada'\n#1: 4\nAns: #1\n"
    solver = script_solver(shipped_tasks=True, tables=[table], library=write_file("mine/desks.art", task_text).parent)
    solver.model.grammars = True
    near, far = (solver.prompt(question)[0] for question in ("Which desk is Bram's?", "How old is Bram?"))
    assert ("'Bram' is in" in near.text, "[decline]" in near.grammar) == (False, False)
    assert ("'Bram' is in" in far.text, "[decline]" in far.grammar) == (True, True)


def test_named_task_needs_no_embedder(script_solver, library):
    embedder = WordEmbedder()
    assert list_selected(script_solver(library=library, embedder=embedder), "q", task="cats") == [
        ("cats", "a"),
        ("cats", "b"),
    ]
    assert embedder.embedded == []


def test_unavailable_tool_excludes_demonstration(script_solver, write_file):
    library = write_file("library/t.art", "Input: a\nQ1: [sql] select 1\n#1: 1\nAns: 1\nInput: b\nAns: 2\n").parent
    assert list_selected(script_solver(library=library), "a") == [("t", "2")]


def test_listing_tasks_does_not_hide_file_change(script_solver, library, write_file):
    solver = script_solver(library=library)
    assert list_selected(solver, "When is income tax due?")[-1] == ("tax", "d")
    write_file("library/tax.art", "Input: When is income tax due?\nAns: in April\n")
    assert solver.libraries.load_tasks()["tax"].demonstrations[0].answer == "in April"
    assert list_selected(solver, "When is income tax due?")[-1] == ("tax", "in April")


def test_file_changes_apply_to_next_run(script_solver, library, write_file, cache):
    embedder = WordEmbedder()
    solver = script_solver(library=library, embedder=embedder, related_tasks=0)
    assert list_selected(solver, "income tax") == [("tax", "d")]
    path = library / "tax.art"
    embedder.embedded = []
    before = path.stat()
    path.write_text(path.read_text().replace("due?", "now?").replace(": d", ": e"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list_selected(solver, "income tax") == [("tax", "e")]
    assert set(embedder.embedded) == {"income tax", "When is income tax now?"}
    path.unlink()
    write_file("library/levy.art", "Input: income levy\nAns: f\n")
    assert list_selected(solver, "income tax") == [("levy", "f")]


def test_invalid_file_raises_until_removed(script_solver, library, write_file):
    solver = script_solver(library=library)
    list_selected(solver, "q")
    broken = write_file("library/broken.art", "Input: x\nnonsense\n")
    for _ in range(2):
        with pytest.raises(SetupError, match=r"broken\.art:2"):
            list_selected(solver, "q")
    broken.unlink()
    assert list_selected(solver, "income tax")


def test_vector_cache_is_keyed_by_embedder(cache):
    for identity, embedded in [("one", 3), ("two", 3), ("one", 1)]:
        embedder = WordEmbedder(identity)
        assert VectorIndex(embedder, ["a", "b"]).search("b", 1) == [(1, 1.0)]
        assert len(embedder.embedded) == embedded


def scramble_rows(path):
    with sqlite3.connect(path) as database:
        database.execute("UPDATE vectors SET data = zeroblob(256)")


@pytest.mark.parametrize("corrupt_file", [lambda path: path.write_bytes(b"junk" * 999), scramble_rows])
def test_corrupt_vector_cache_is_rebuilt(cache, corrupt_file):
    VectorIndex(WordEmbedder(), ["a", "b"])
    corrupt_file(next(cache.rglob("*.sqlite")))
    assert VectorIndex(WordEmbedder(), ["a", "b"]).search("b", 1) == [(1, 1.0)]
    VectorIndex(embedder := WordEmbedder(), ["a", "b"])
    assert embedder.embedded == []


def test_max_tools_selects_most_similar(script_solver):
    topics = ["the weather forecast", "a share's price", "a train timetable", "a cake recipe", "a football score"]
    tools = [tool(lambda: 1, name=f"tool{n}", description=f"Look up {topic}.") for n, topic in enumerate(topics)]
    prompt = script_solver(tools=tools, max_tools=1).prompt("Will it rain tomorrow?")[0].text
    assert [topic for topic in topics if topic in prompt] == ["the weather forecast"]


def test_default_embedder_matches_sentence_transformers():
    pytest.importorskip("sentence_transformers")
    texts = ["What is 2 + 2?", "Größe, 東京 and π", "many words " * 400]
    reference_vectors = open_embedder("sentence-transformers/all-MiniLM-L6-v2").embed(texts)
    assert np.abs(OnnxEmbedder().embed(texts) - reference_vectors).max() < 1e-4


def test_default_embedder_survives_corrupt_model_cache(cache):
    texts = ["What is 2 + 2?"]
    fresh = OnnxEmbedder().embed(texts)
    copied = OnnxEmbedder().embed(texts)
    next(cache.rglob("weights.bin")).write_bytes(b"cut short")
    assert np.allclose(copied, fresh, atol=1e-6)
    assert np.allclose(OnnxEmbedder().embed(texts), fresh, atol=1e-6)
    assert np.allclose(OnnxEmbedder().embed(texts * 50), fresh, atol=1e-6)
    assert next(cache.rglob("weights.bin")).stat().st_size > 1_000_000


def test_large_named_task_selects_nearest(script_solver, write_file):
    write_file("library/a.art", "Input: red apples\nAns: other\n")
    library = write_file(
        "library/b.art", "".join(f"Input: {word} apples\nAns: {word}\n" for word in ["green", "red", "no"])
    ).parent
    solver = script_solver(library=library, embedder=WordEmbedder(), demonstrations=1)
    assert list_selected(solver, "red apples", task="b") == [("b", "red")]


def test_stored_values_are_masked(script_solver, write_file):
    table = write_file("ports.csv", "port,berths,depth\nSan Lorenzo del Mar,3,9\nOslo,5,12\n")
    questions = ["How deep is San Lorenzo del Mar?", "Is San Lorenzo del Mar open?", "How many berths has Oslo?"]
    library = write_file(
        "library/t.art", "".join(f"Input: {text}\nAns: {index}\n" for index, text in enumerate(questions))
    ).parent
    solver = script_solver(library=library, tables=[table], demonstrations=1)
    assert list_selected(solver, "Number of berths at San Lorenzo del Mar?")[-1] == ("t", "2")


def test_sql_demonstrations_use_user_tables(script_solver, write_file):
    solver = script_solver(shipped_tasks=True, tables=[write_file("ports.csv", "Port Name,Berths\nOslo,5\n")])
    text = solver.prompt("How big is oslo?")[0].text
    assert set(re.findall(r"FROM (\w+)", text)) == {"ports"} and text.count("CREATE TABLE") == 1
    assert "'Oslo' is in ports.port_name." in text


def test_tool_selection_includes_suppliers(script_solver):
    def find_account(name: str) -> str:
        """The account id of a firm."""

    def unpaid(account_id: str) -> list[float]:
        """The unpaid invoices."""

    def create_filler_tool(number):
        return tool(lambda city: 0, name=f"weather_{number}", description=f"Rain in region {number}. " * 5)

    for count, offered in ((10, 12), (200, 6)):
        tools = [tool(find_account, read_only=True), unpaid, *map(create_filler_tool, range(count))]
        text = script_solver(tools=tools, shipped_tools=False).prompt("Which invoices of Acme are unpaid?")[0].text
        assert "[find_account] <name> -> str" in text and "[unpaid] <account_id> -> list" in text
        assert text.count("\n[") - 1 <= offered and (count > 10 or text.count("[weather_") == count)


def test_tool_chaining_is_shown_until_demonstrated(script_solver, write_file):
    owner = tool(lambda plate: "Ada", name="owner", description="Who owns a car.", read_only=True)
    solver = script_solver(shipped_tasks=True, tools=[owner], library=write_file("library/.keep", "").parent)
    assert {task for task, _ in list_selected(solver, "Whose is KL-204?")} == {"chains"}
    assert {task for task, _ in list_selected(solver, "What is 4% of 75?")} == {"quick_sums"}
    write_file("library/cars.art", "Input: Who drives AB-123?\nQ1: [owner] AB-123\n#1: Ada\nAns: #1\n")
    assert list_selected(solver, "proprietario veicolo") == [("cars", "#1")]
