"""Networks of other architectures, tiny and with random weights. They exercise code, and know nothing."""

HUB_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tiny_model(folder, architecture="qwen3", **more):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(HUB_ID)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    tokens = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id, "pad_token_id": 0}
    config = AutoConfig.for_model(architecture, **sizes, **heads, **tokens, initializer_range=0.2, **more)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return {"name": f"local/{folder}"}
