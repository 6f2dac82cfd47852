import math
import shutil

import pytest
from request_helpers import SMALL_MODEL

from art.core.hub import fetch_hub_file


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    pytest.importorskip("trl")
    from transformers import PreTrainedTokenizerFast

    directory = tmp_path_factory.mktemp("tokenizer")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(fetch_hub_file(SMALL_MODEL, name), directory)
    return PreTrainedTokenizerFast.from_pretrained(directory)


@pytest.fixture(scope="session")
def project(tmp_path_factory, tokenizer):
    """A project with two tiny models: `smol` has SmolLM2's tokenizer, and `model` a small one, which is quicker."""
    directory = tmp_path_factory.mktemp("project")
    (directory / "templates").mkdir()
    (directory / "templates/preamble.jinja").write_text("Sums.")
    (directory / "art.toml").write_text('model = "local:model"\nshipped_tasks = false\nmax_tokens = 40\nthreads = 1\n')
    program = "Sums.\nInput: 3 and 4?\nQ1: [calc] 3 {} 4\n#1: {}\nQ2: [EOQ]\nAns: #1\n----"
    runs = [program.format("+", 7)] * 3 + [program.format("*", 12)] * 2
    fit_model(runs, tokenizer, directory / "smol")
    fit_model(runs, tokenizer.train_new_from_iterator(runs, 300), directory / "model")
    return directory


def fit_model(runs, tokenizer, directory):
    """Save a model that writes each of the runs about as often as it is listed."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    torch.set_num_threads(1)
    used_token_ids, batch = tokenizer(runs, padding=True, return_tensors="pt").input_ids.unique(return_inverse=True)
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(used_token_ids), tie_word_embeddings=True, **shape))
    optimizer = torch.optim.Adam(model.parameters(), 0.01, betas=(0.9, 0.9))
    for _ in range(120):
        # For speed, one more logit stands for all the tokens that are not used. Their embeddings will be 0.
        logits = torch.nn.functional.pad(model(batch[:, :-1]).logits, (0, 1), value=math.log(len(tokenizer)))
        torch.nn.functional.cross_entropy(logits.transpose(1, 2), batch[:, 1:]).backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        trained_embeddings = model.lm_head.weight.clone()
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight.zero_()[used_token_ids] = (
            trained_embeddings
        )
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
