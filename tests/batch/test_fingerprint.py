import pytest

from art.batch.fingerprint import compute_settings_fingerprint, find_changed_keys
from art.project.settings import Settings


@pytest.mark.parametrize(("name", "file"), [("tuned.gguf", "tuned.gguf"), ("tuned", "tuned/model.safetensors")])
def test_replaced_weights_change_fingerprint(write_file, name, file):
    model = f"local:{write_file(file, 'old').parents[file.count('/')] / name}"
    before = compute_settings_fingerprint(Settings(model=model), {})
    write_file(file, "newer")
    assert find_changed_keys(before, compute_settings_fingerprint(Settings(model=model), {})) == ["model"]
