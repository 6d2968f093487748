"""TRL's side of finetune.py: trains a LoRA adapter with SFTTrainer, or counts the exact replies that one gives."""

import argparse
import csv
import json
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

Message = dict[str, str]
GRADED_AT_ONCE = 25


def read_examples(path: Path) -> list[tuple[list[Message], str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return [([{"role": "user", "content": prompt}], reply) for prompt, reply in rows]


def train(args: argparse.Namespace) -> None:
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    examples = [
        {"prompt": prompt, "completion": [{"role": "assistant", "content": reply}]}
        for prompt, reply in read_examples(args.data)
    ]
    config = SFTConfig(
        output_dir=args.adapter,
        learning_rate=args.lr,
        per_device_train_batch_size=args.batch_size,
        num_train_epochs=args.num_epochs,
        max_steps=args.num_iterations,
        use_cpu=True,
        bf16=args.bf16,
        gradient_checkpointing=False,  # TRL's default, which is on, trades its speed for memory
        save_strategy="no",
        report_to="none",
    )
    trainer = SFTTrainer(
        model=AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32),
        args=config,
        train_dataset=Dataset.from_list(examples),
        peft_config=LoraConfig(
            r=args.lora_rank, lora_alpha=args.lora_alpha, target_modules="all-linear", task_type="CAUSAL_LM"
        ),
    )
    trainer.train()
    trainer.save_model()


def grade(args: argparse.Namespace) -> None:
    tokenizer = AutoTokenizer.from_pretrained(args.model, padding_side="left")
    base = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, args.adapter).merge_and_unload().eval()
    examples, exact = read_examples(args.data), 0
    for first in range(0, len(examples), GRADED_AT_ONCE):
        prompts, answers = zip(*examples[first : first + GRADED_AT_ONCE], strict=True)
        batch = tokenizer.apply_chat_template(
            list(prompts), add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        ids = model.generate(**batch, do_sample=False, max_new_tokens=args.max_new_tokens)
        replies = tokenizer.batch_decode(ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)
        exact += sum(reply.strip() == answer.strip() for reply, answer in zip(replies, answers, strict=True))
    print(json.dumps({"exact": exact / len(examples)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["train", "grade"])
    parser.add_argument("data", type=Path)
    for name in ["model", "adapter"]:
        parser.add_argument(f"--{name}", required=True)
    for name in ["threads", "lora-rank", "lora-alpha", "batch-size", "max-new-tokens"]:
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--lr", type=float)
    parser.add_argument("--num-epochs", type=float, default=1)
    parser.add_argument("--num-iterations", type=int, default=-1)
    parser.add_argument("--bf16", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    (train if args.work == "train" else grade)(args)


if __name__ == "__main__":
    main()
