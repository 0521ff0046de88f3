"""A local model's score on GSM8K in selfgym with no settings, and in plain transformers.

    python benchmarks/local_accuracy.py gsm8k.jsonl FOLDER

Both sides keep their replies in FOLDER, so the same command resumes. Both have the template's thinking off.
"""

import argparse
import json
import re
from multiprocessing import get_context
from pathlib import Path

import selfgym

NAME = "HuggingFaceTB/SmolLM3-3B"
MOST_TOKENS = 1_024
TOKENS_AT_ONCE = 16  # Finished replies leave the batch this often.


def stored(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {entry["i"]: entry["reply"] for entry in map(json.loads, lines)}


def ask_transformers(rows, path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    left = sorted(set(range(len(rows))) - stored(path).keys())
    if not left:
        return
    tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left")
    network = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16)
    torch.manual_seed(0)
    batch = tokenizer.apply_chat_template(
        [
            [{"role": "user", "content": rows[i]["question"] + "\nPut the final answer in \\boxed{}."}]
            for i in left
        ],
        add_generation_prompt=True,
        padding=True,
        return_tensors="pt",
        enable_thinking=False,
    )
    ids, mask, cache, start = batch.input_ids, batch.attention_mask, None, batch.input_ids.shape[1]
    while left:
        output = network.generate(
            input_ids=ids,
            attention_mask=mask,
            past_key_values=cache,
            max_new_tokens=TOKENS_AT_ONCE,
            return_dict_in_generate=True,
        )
        ids, cache = output.sequences, output.past_key_values
        mask = torch.cat([mask, mask.new_ones(len(ids), ids.shape[1] - mask.shape[1])], 1)
        ended = (ids[:, start:] == network.generation_config.eos_token_id).any(1)
        done = ended | (ids.shape[1] - start >= MOST_TOKENS)
        with path.open("a") as file:
            for row in done.nonzero()[:, 0].tolist():
                reply = tokenizer.decode(ids[row, start:], skip_special_tokens=True)
                file.write(json.dumps({"i": left[row], "ended": bool(ended[row]), "reply": reply}) + "\n")
        kept = (~done).nonzero()[:, 0]
        left, ids, mask = [left[row] for row in kept.tolist()], ids[kept], mask[kept]
        cache.batch_select_indices(kept)


def is_right(reply, row):
    """Compares the number in the last box, or else the reply's last number."""
    text = re.sub(r",|\\!|\{,\}", "", reply)
    _, box, boxed = text.rpartition("\\boxed")
    numbers = re.findall(r"-?\d+(?:\.\d+)?", boxed)
    reference = float(row["answer"].rpartition("####")[2].replace(",", ""))
    return bool(numbers) and float(numbers[0 if box else -1]) == reference


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--questions", type=int, default=100)
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(exist_ok=True)
    rows = [json.loads(line) for line in options.file.read_text().splitlines()[: options.questions]]

    # A process of its own gives the first copy's memory back.
    plain = get_context("spawn").Process(target=ask_transformers, args=(rows, folder / "plain.jsonl"))
    plain.start()
    plain.join()
    replies = stored(folder / "plain.jsonl")
    theirs = {str(i): is_right(replies[i], row) for i, row in enumerate(rows)}
    print(f"transformers: {sum(theirs.values())} of {len(rows)}", flush=True)

    (folder / "q.jsonl").write_text(
        "".join(json.dumps({"id": i, **row}) + "\n" for i, row in enumerate(rows))
    )
    tasks = {"sources": [str(folder / "q.jsonl")], "train": 0, "val": 0, "test": len(rows)}
    experiment = {"model": f"local/{NAME}", "learners": ["frozen"], "tasks": tasks, "schedule": {"epochs": 0}}
    ours = dict(selfgym.run(experiment, folder / "run", report=False).episodes["task", "score"].rows())
    only_ours, only_theirs = (sum(ours[i] - theirs[i] == side for i in theirs) for side in (1, -1))
    print(f"selfgym: {sum(ours.values()):g}; only selfgym: {only_ours}; only transformers: {only_theirs}")


if __name__ == "__main__":
    main()
