"""Writes a model with the sizes of Llama 3.2 1B and random weights, which runs as fast as the real one would."""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file

LAYERS, WIDTH, MLP_WIDTH, HEADS, KV_HEADS, HEAD_DIM = 16, 2048, 8192, 32, 8, 64
DEVIATION = 0.02
MATRICES = {
    "self_attn.q_proj": (HEADS * HEAD_DIM, WIDTH),
    "self_attn.k_proj": (KV_HEADS * HEAD_DIM, WIDTH),
    "self_attn.v_proj": (KV_HEADS * HEAD_DIM, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * HEAD_DIM),
    "mlp.gate_proj": (MLP_WIDTH, WIDTH),
    "mlp.up_proj": (MLP_WIDTH, WIDTH),
    "mlp.down_proj": (WIDTH, MLP_WIDTH),
}


def random_matrix(rows: int, columns: int) -> torch.Tensor:
    return (DEVIATION * torch.randn(rows, columns)).bfloat16()


def write_random_llama(folder: Path, like: Path) -> Path:
    """`like` is the folder of a Llama with a tied head, which lends its tokenizer and the size of its vocabulary."""
    shutil.copytree(like, folder, ignore=shutil.ignore_patterns("*.safetensors", "*.bin", "onnx", "runs"))
    config = json.loads((like / "config.json").read_text())
    config |= {"num_hidden_layers": LAYERS, "hidden_size": WIDTH, "intermediate_size": MLP_WIDTH}
    config |= {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "head_dim": HEAD_DIM}
    (folder / "config.json").write_text(json.dumps(config))

    torch.manual_seed(0)
    tensors = {"model.embed_tokens.weight": random_matrix(config["vocab_size"], WIDTH)}
    tensors["model.norm.weight"] = torch.ones(WIDTH).bfloat16()
    for layer in range(LAYERS):
        for name, shape in MATRICES.items():
            tensors[f"model.layers.{layer}.{name}.weight"] = random_matrix(*shape)
        for name in ["input_layernorm", "post_attention_layernorm"]:
            tensors[f"model.layers.{layer}.{name}.weight"] = torch.ones(WIDTH).bfloat16()
    save_file(tensors, folder / "model.safetensors")
    return folder
