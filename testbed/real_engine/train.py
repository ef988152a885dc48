"""Trains the demo's drafter, in vLLM's environment: `python -m testbed.real_engine.train TARGET DRAFTER PROMPT...`.

DRAFTER holds a config.json and gets its model.safetensors. The drafter only memorises the target's greedy replies to
the prompts, so its speed says nothing about real drafters; the engine that serves it and the acceptance are real.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

from testbed.real_engine.drafter import Drafter

LONGEST_REPLY = 128
EPOCHS = 40
LEARNING_RATE = 1e-3
EPOCHS_BETWEEN_CHECKS = 10
PAST_THE_END = -100


@dataclass
class Example:
    tokens: torch.Tensor
    captures: torch.Tensor  # for each token, the outputs of the chosen layers side by side
    starts: torch.Tensor  # every position in the reply at which a block can start
    answers: torch.Tensor  # for each start, the tokens that belong under the masks


@torch.no_grad()
def greedy_replies(target, tokenizer, prompts):
    """Yield the tokens of each prompt and of its reply."""
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    batch = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    texts = target.generate(**batch, do_sample=False, max_new_tokens=LONGEST_REPLY)
    for prompt, is_text, text in zip(batch["input_ids"], batch["attention_mask"].bool(), texts, strict=True):
        reply = text[len(prompt) :].tolist()
        if tokenizer.eos_token_id in reply:
            reply = reply[: reply.index(tokenizer.eos_token_id) + 1]
        yield prompt[is_text].tolist(), reply


@torch.no_grad()
def make_example(target, config, prompt, reply):
    tokens = torch.tensor(prompt + reply)
    # Entry 0 is the embeddings, so entry i + 1 is the output of layer i.
    states = target.model(tokens[None], output_hidden_states=True).hidden_states
    captures = torch.cat([states[layer + 1][0] for layer in config["dflash_config"]["target_layer_ids"]], dim=-1)
    starts = torch.arange(len(prompt), len(tokens) - 1)
    padded = functional.pad(tokens, (0, config["block_size"]), value=PAST_THE_END)
    return Example(tokens, captures, starts, padded[starts[:, None] + torch.arange(1, config["block_size"])])


@torch.no_grad()
def check(drafter, examples, embeddings):
    """Return the mean acceptance length over all starts, and the tokens that the drafter ranks highly anywhere."""
    accepted, favourites = [], []
    for example in examples:
        ranked = (drafter(example.tokens, example.captures, example.starts, embeddings) @ embeddings.T).topk(5).indices
        accepted.append((ranked[..., 0] == example.answers).cumprod(dim=1).sum(dim=1))
        favourites.append(ranked.flatten())
    return 1 + torch.cat(accepted).float().mean().item(), torch.cat(favourites)


def loss(drafter, example, embeddings, vocabulary):
    states = drafter(example.tokens, example.captures, example.starts, embeddings)
    scored = example.answers != PAST_THE_END
    answers = torch.searchsorted(vocabulary, example.answers[scored])
    return functional.cross_entropy(states[scored] @ embeddings[vocabulary].T, answers)


def train(drafter, examples, embeddings):
    optimizer = torch.optim.AdamW(drafter.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, EPOCHS * len(examples), pct_start=0.1)
    # Scoring all 49,152 tokens would take most of the time: score those in the texts, and rivals as they turn up.
    vocabulary = torch.cat([example.tokens for example in examples]).unique()
    for epoch in range(1, EPOCHS + 1):
        for index in torch.randperm(len(examples)):
            optimizer.zero_grad()
            loss(drafter, examples[index], embeddings, vocabulary).backward()
            torch.nn.utils.clip_grad_norm_(drafter.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        if epoch % EPOCHS_BETWEEN_CHECKS == 0:
            length, favourites = check(drafter, examples, embeddings)
            vocabulary = torch.cat([vocabulary, favourites]).unique()
            print(f"Epoch {epoch} of {EPOCHS}: acceptance length {length:.1f}", flush=True)


def main(target_folder, drafter_folder, *prompts):
    torch.manual_seed(0)
    config = json.loads(Path(drafter_folder, "config.json").read_text())
    tokenizer = AutoTokenizer.from_pretrained(target_folder, padding_side="left")
    target = AutoModelForCausalLM.from_pretrained(target_folder, dtype=torch.float32)
    examples = [make_example(target, config, *texts) for texts in greedy_replies(target, tokenizer, prompts)]

    drafter = Drafter(config)
    # The drafter borrows the target's embeddings, which in this target are its output head too.
    train(drafter, examples, target.get_input_embeddings().weight.detach())
    tensors = {name: tensor.bfloat16() for name, tensor in drafter.state_dict().items()}
    save_file(tensors, Path(drafter_folder, "model.safetensors"), metadata={"format": "pt"})


if __name__ == "__main__":
    main(*sys.argv[1:])
