import pytest

from art import SetupError, open_text
from art.project.settings import load_settings


@pytest.mark.parametrize(
    ("file_encoding", "setting"), [("utf-8-sig", "UTF8"), ("cp1252", "Windows-1252"), ("utf-16", "utf-16")]
)
def test_text_uses_configured_encoding(write_file, file_encoding, setting):
    encoding = load_settings(None, {"encoding": setting}).encoding
    with open_text(write_file("a.txt", "café €\r\n".encode(file_encoding)), encoding) as file:
        assert file.read() == "café €\n"


@pytest.mark.parametrize(("file_encoding", "setting"), [("cp1252", "utf-8"), ("utf-16", "utf-8"), ("utf-8", "utf-16")])
def test_decode_error_names_encoding_setting(write_file, file_encoding, setting):
    with (
        pytest.raises(ValueError, match="--encoding"),
        open_text(write_file("a.txt", "café".encode(file_encoding)), setting) as file,
    ):
        file.read()


@pytest.mark.parametrize("name", ["ansi-ish", "base64"])
def test_unknown_encoding_is_rejected(name):
    with pytest.raises(SetupError, match="no encoding named"):
        load_settings(None, {"encoding": name})
