"""Real training, of a tiny model."""

import json
import re
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from art import Row, SetupError, Solver, tool
from art.training import Recipe, Training
from art.training.metrics import NoLearningSignalError

ROWS = [Row("3 and 4?", ("7",))] * 3
FAST_RECIPE = Recipe(steps=2, questions=1, rollouts=8, learning_rate=0.0005, save_every=1)


@pytest.fixture
def create_training(project, tmp_path):
    def create_training(rows=ROWS, output_directory=tmp_path / "out", settings=None, **recipe):
        return Training(
            Solver(project=project, **settings or {}), rows, output_directory, replace(FAST_RECIPE, **recipe)
        )

    return create_training


def load_weights(path):
    from safetensors.torch import load_file

    return load_file(next(path.glob("*model.safetensors")))


def compute_addition_probability(output_directory):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(output_directory).encode(
        "Sums.\nInput: 3 and 4?\nQ1: [calc] 3 +", return_tensors="pt"
    )
    return AutoModelForCausalLM.from_pretrained(output_directory)(tokens).logits[0, -2].softmax(-1)[tokens[0, -1]]


def test_trained_model_loads_and_solves(run_art, project, write_file, tmp_path):
    rows = write_file("rows.csv", "question,answer\n3 and 4?,7\n")
    output_directory = tmp_path / "out"
    flags = ["--steps=2", "--questions=1", "--rollouts=8", "--learning-rate=0.0005", "--project", project]
    process = run_art("train", rows, "--model", project / "smol", "-o", output_directory, *flags)
    assert (process.returncode, f"--model local:{output_directory}" in process.stdout) == (0, True), process.stderr

    assert all(
        weight.any() for name, weight in load_weights(output_directory / "adapter").items() if "lora_B" in name
    )  # They start at 0.
    assert compute_addition_probability(output_directory) > compute_addition_probability(project / "smol")
    with Solver(f"local:{output_directory}", project=project, grammar=False) as solver:
        result = solver.solve("3 and 4?")
    assert (result.answer, result.answer_source) == ("7", "tool")

    first, second = map(json.loads, (output_directory / "log.jsonl").read_text().splitlines())
    assert (first["step"], second["step"]) == (1, 2) and 0 < first["answer"] < 1
    assert first["reward"] == pytest.approx(2 * first["answer"] + first["format"] + first["tools"], abs=0.001)
    assert (output_directory / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_resumes_from_last_complete_checkpoint(create_training, tmp_path):
    def raise_interrupt(step):
        if step["step"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        create_training().train(raise_interrupt)
    (tmp_path / "out/checkpoints/checkpoint-2").mkdir()  # Simulate an interruption during saving.
    with pytest.raises(SetupError, match="these differ: --kl, rows"):
        create_training(ROWS * 2, kl=0).train()

    reported = []
    resumed = create_training().train(reported.append)
    uninterrupted = create_training(output_directory=tmp_path / "other").train()
    assert reported == resumed.steps[1:] and resumed.steps == uninterrupted.steps
    assert create_training().train(pytest.fail) == resumed  # A finished run is only written again.
    resumed_weights = load_weights(tmp_path / "out")
    expected_weights = load_weights(tmp_path / "other")
    assert all(resumed_weights[name].equal(expected_weights[name]) for name in expected_weights)
    with pytest.raises(SetupError, match="has completed 2 steps"):
        create_training(steps=1).train()
    shutil.rmtree(tmp_path / "out/checkpoints")
    with pytest.raises(SetupError, match="contains a trained model"):
        create_training().train()


def test_output_directory_is_locked(create_training):
    def start_second_run(step):
        with pytest.raises(SetupError, match="Another run is training"):
            create_training(steps=1).train()

    assert len(create_training(steps=1).train(start_second_run).steps) == 1


def test_rank_0_trains_all_weights(create_training, project, tmp_path):
    replace(create_training(rank=0, steps=1), concurrency=3).train()
    before = load_weights(project / "model")
    after = load_weights(tmp_path / "out")
    assert not any(after[name].equal(before[name]) for name in before) and not (tmp_path / "out/adapter").exists()


def test_stops_without_learning_signal(create_training, tmp_path):
    with pytest.raises(NoLearningSignalError, match=r"Nothing can be learned.*never found a correct answer"):
        create_training([Row("3 and 4?", ("1",))], steps=1, weights=(1, 0, 0)).train()
    assert not (tmp_path / "out/model.safetensors").exists()


@pytest.fixture
def custom_trainer(project, monkeypatch):
    """The docs' example of a user's own TRL set-up."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    [code] = re.findall(r"```py\n(.*?)```", (Path(__file__).parents[2] / "docs/training.md").read_text(), re.S)
    Path("example.py").write_text(code)
    return runpy.run_path("example.py")["make_trainer"](str(project / "model"), Solver(project=project))


def test_loss_ignores_tool_tokens(custom_trainer):
    import torch

    trainer = custom_trainer
    model = custom_trainer.model.train()
    tokenizer = custom_trainer.processing_class
    trainer.current_gradient_accumulation_steps = 1
    inputs = trainer._generate_and_score_completions([{"prompt": "3 and 4?", "answer": 7} for _ in range(32)])
    is_tool_token = inputs["tool_mask"] == 0
    tool_texts = {
        tokenizer.decode(tokens[mask]) for tokens, mask in zip(inputs["completion_ids"], is_tool_token, strict=True)
    }
    assert tool_texts >= {"#1: 7\n", "#1: 12\n"}

    def compute_loss_and_gradient(relabelled):
        def replace_labels(module, arguments, keywords):
            keywords["labels"][:, -is_tool_token.size(1) :][relabelled] = 100

        model.zero_grad()
        with model.register_forward_pre_hook(replace_labels, with_kwargs=True):
            (loss := trainer.compute_loss(model, inputs)).backward()
        return loss.item(), torch.cat(
            [parameter.grad.flatten() for parameter in model.parameters() if parameter.requires_grad]
        ).tolist()

    baseline = compute_loss_and_gradient(torch.zeros_like(is_tool_token))
    with_changed_model_labels = compute_loss_and_gradient(~is_tool_token)
    assert compute_loss_and_gradient(is_tool_token) == baseline
    assert with_changed_model_labels[0] != baseline[0] and with_changed_model_labels[1] != baseline[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "openai:gpt-5"}, "a server's model"),
        ({"model": "local:owner/name-GGUF"}, "GGUF"),
        ({"model": "./missing"}, "no model at"),
        ({"notation": "native"}, "one document"),
        ({"resume_by": "turns"}, "one document"),
        ({"tools": [tool(lambda: 1, name="send")]}, "have side effects.*send"),
    ],
)
def test_rejects_untrainable_setup_before_writing(create_training, tmp_path, settings, message):
    with pytest.raises(SetupError, match=message):
        create_training(settings=settings).train()
    assert not (tmp_path / "out").exists()


def test_rejects_other_architecture(create_training, write_file):
    config = write_file("bert/config.json", '{"architectures": ["BertModel"]}')
    with pytest.raises(SetupError, match="another kind of model"):
        create_training(settings={"model": str(config.parent)}).train()


def test_reports_corrupt_config_with_line(create_training, write_file):
    config = write_file("cut/config.json", '{\n"architectures": [')
    with pytest.raises(SetupError, match=r"config\.json.*2.*not JSON"):
        create_training(settings={"model": str(config.parent)}).train()


def test_warns_if_result_is_not_loadable(create_training, caplog):
    assert not create_training(steps=1).train().is_loadable
    assert "need a server" in caplog.text


def test_skips_invalid_rows(create_training, caplog):
    with pytest.raises(SetupError, match="takes 2 rows, and there are 1"):
        create_training([ROWS[0], Row("long " * 9000, ("7",), number=2), Row("Why?", number=3)], questions=2).train()
    assert re.search(r"Row 2 is skipped.*tokens.*Row 3 is skipped.*correct answer", caplog.text, re.S)


def test_does_not_overwrite_original_model(create_training, project):
    with pytest.raises(SetupError, match="did not write"):
        create_training(output_directory=project / "model").train()
