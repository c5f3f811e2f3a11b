"""Turns a SmolLM2 or SmolLM3 checkpoint into an 8-bit GGUF file, without PyTorch. Needs `pip install gguf`.

Usage: python smollm-to-gguf.py CHECKPOINT_FOLDER OUTPUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

# llama.cpp's name for the way in which each architecture's tokenizer splits text.
SPLITTERS = {"llama": "smollm", "smollm3": "smaug-bpe"}


def tensors(path):
    """The bfloat16 tensors of a safetensors file, widened to float32, since NumPy has no bfloat16."""
    data = np.memmap(path, mode="r")
    header_end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(bytes(data[8:header_end]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}, and only BF16 can be read.")
        start, end = (header_end + offset for offset in entry["data_offsets"])
        bits = data[start:end].view(np.uint16).astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(entry["shape"])


def interleaved(weights, heads):
    """Transformers rotates a head's first half against its second; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


if len(sys.argv) != 3:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
config, tokenizer, chat = (
    json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
)

out = gguf.GGUFWriter(sys.argv[2], config["model_type"])
out.add_name(folder.name)
out.add_block_count(config["num_hidden_layers"])
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(config["num_attention_heads"])
out.add_head_count_kv(config["num_key_value_heads"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])

vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
tokens = sorted(vocabulary, key=vocabulary.get)
added = {
    token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    for token in tokenizer["added_tokens"]
}
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre(SPLITTERS[config["model_type"]])
out.add_token_list(tokens)
out.add_token_types([added.get(token, gguf.TokenType.NORMAL) for token in tokens])
out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
out.add_bos_token_id(config["bos_token_id"])
out.add_eos_token_id(config["eos_token_id"])
out.add_add_bos_token(False)
out.add_chat_template(chat.get("chat_template") or (folder / "chat_template.jinja").read_text("utf-8"))

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
Q8 = gguf.GGMLQuantizationType.Q8_0
for name, weights in (tensor for path in sorted(folder.glob("*.safetensors")) for tensor in tensors(path)):
    if heads := rotated.get(name.split(".")[-2]):
        weights = interleaved(weights, heads)
    name = names.get_name(name, try_suffixes=(".weight",))
    if weights.ndim == 2:
        out.add_tensor(name, gguf.quantize(weights, Q8), raw_dtype=Q8)
    else:
        out.add_tensor(name, weights)

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
