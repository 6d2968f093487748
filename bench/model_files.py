"""One model's quantized files, ours and llama.cpp's. Each is written when it is first asked for."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from llama_peer import Llama
from measuring import run

KINDS = {"int8": "Q8_0", "int4": "Q4_0"}
BYTES_A_WEIGHT = {"int8": 34 / 32, "int4": 18 / 32}
BYTES_CACHED = {"bf16": 2, "int8": 36 / 32}  # for each channel of a key or a value


@dataclass
class ModelFiles:
    source: Path  # a Llama in Transformers' format
    folder: Path
    program: Path
    llama: Llama

    def exported(self, name: str, *flags: object) -> Path:
        path = self.folder / f"{self.source.name}-{name}"
        if not path.exists():
            run([self.program, "export", "--model", self.source, *flags, "-o", path])
            os.sync()
        return path

    def ours(self, quant: str) -> str:
        return f"--model={self.exported(quant, '--quant', quant)}"

    def unquantized_gguf(self) -> Path:
        return self.exported("BF16.gguf", "--format=gguf")

    def theirs(self, quant: str) -> Path:
        path = self.folder / f"{self.source.name}-{KINDS[quant]}.gguf"
        if not path.exists():
            self.llama.quantize(self.unquantized_gguf(), KINDS[quant], path)
            os.sync()
        return path

    def bytes_a_token(self, quant: str, cache: str, cached_tokens: float) -> float:
        """What our greedy decoding reads: the layers' matrices, the head's rough copy, and the cache."""
        config = json.loads((self.source / "config.json").read_text())
        layers, width = config["num_hidden_layers"], config["hidden_size"]
        kv_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
        matrices = layers * width * (2 * width + 2 * kv_width + 3 * config["intermediate_size"]) * BYTES_A_WEIGHT[quant]
        head = config["vocab_size"] * width * BYTES_A_WEIGHT["int4"]
        return float(matrices + head + cached_tokens * layers * 2 * kv_width * BYTES_CACHED[cache])
