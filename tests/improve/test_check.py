from art import Solver, tool
from art.improve.checker import check_tasks


def run_check(path, fix=False, **settings):
    return check_tasks(Solver(shipped_tasks=False, library=path.parent, **settings), fix=fix)


def test_shipped_library_passes(run_art):
    process = run_art("check")
    assert (process.returncode, process.stdout.strip()[-12:]) == (0, "problems: 0."), process.stdout


def test_fix_rewrites_only_results(write_file):
    before = "\ufeffinput:  a \r\nq1: [calc]  2*3\r\n#1: 7\r\n\r\n# why\r\nQ2: [calc] #1+1\r\nAns: #2"
    path = write_file("library/t.art", before)
    assert [problem.split(": ")[0] for problem in run_check(path).problems] == [f"{path}:3", f"{path}:6"]
    assert path.read_bytes() == before.encode()
    assert run_check(path, fix=True).problems == run_check(path).problems == []
    assert path.read_bytes() == before.replace("#1: 7", "#1: 6").replace("Ans", "#2: 7\r\nAns").encode()


def test_every_invalid_file_is_reported(write_file):
    write_file("library/a.art", "nonsense")
    write_file("library/b.art", "Input: a\nQ1: [calcc] 1\n#1: 1\nAns: 1")
    write_file("library/c.art", "Input: a\nQ1: [calc] 1/0\nAns: 1")
    path = write_file("library/d.art", "Input: a\nQ1: [calc] 2*3\n#1: 7\nAns: 7")
    problems = [problem.removeprefix(f"{path.parent}/")[:7] for problem in run_check(path, fix=True).problems]
    assert problems == ["a.art:1", "b.art:2", "c.art:2", "d.art:4"]


def test_side_effect_tool_is_not_run(write_file):
    calls = []
    order = tool(lambda: calls.append(1), name="order")
    path = write_file("library/t.art", 'Input: a\nQ1: [order]\n#1: {"total": 4}\nQ2: [calc] #1.total * 2\nAns: #2')
    assert run_check(path, fix=True, tools=[order]).problems == calls == []
    assert "#2: 8\n" in path.read_text()


def test_stale_answer_is_reported_with_line(write_file):
    path = write_file("library/t.art", "Input: a\nQ1: [calc] 1+1\nQ2: [calc] 10/3\n#2: 6.66666\nAns: About $6.67\n")
    assert [problem.split(": ")[0] for problem in run_check(path, fix=True).problems] == [f"{path}:6"]
    assert (run_check(path).problems, run_check(path).warnings[0].split(": ")[0]) == ([], f"{path}:6")
    path.write_text(path.read_text().replace("6.67", "3.33"))
    assert run_check(path).warnings == []


def test_fix_warns_about_answer_after_filling_in_results(write_file):
    path = write_file("library/t.art", "Input: a\nQ1: [calc] 2 + 3\nQ2: [calc] #1 * 4\nAns: 50\n")
    assert run_check(path, fix=True).warnings == [f"{path}:6: the answer's 50 is in no result. Is it right?"]
