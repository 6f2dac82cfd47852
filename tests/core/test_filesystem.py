from art import data_files


def test_data_files_excludes_job_output_unless_named(write_file, tmp_path):
    user_files = ["report.html", "__drafts/a.md"]
    job_files = ["out.jsonl", "out.jsonl.journal", "out.jsonl.journal-wal", "eval/report.html", "eval/rows.journal"]
    for name in (*user_files, *job_files, ".git/a.md", "__pycache__/a.pyc"):
        write_file(name, "text")
    assert [name for _, name in data_files(tmp_path)] == user_files
    assert list(data_files(tmp_path / "out.jsonl")) == [(str(tmp_path / "out.jsonl"), "out.jsonl")]
