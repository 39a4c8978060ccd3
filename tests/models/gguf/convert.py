"""Downloads SmolLM2-135M-Instruct, and writes it in llama.cpp's format.

Usage: convert.py DOWNLOAD_FOLDER OUTPUT

llama.cpp's own converter is not in its conda package, and needs PyTorch. This uses its library, `gguf`.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub import hf_hub_download

MODEL, REVISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens, special = sorted(ids, key=ids.get), {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if it in special else gguf.TokenType.NORMAL for it in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with SafetensorsLocal(folder / "model.safetensors") as tensors:
        for name, tensor in tensors.items():
            # A bfloat16 is the upper half of a float32.
            values = (tensor.mmap_bytes().view(np.uint16).astype(np.uint32) << 16).view(np.float32)
            # llama.cpp rotates neighbouring rows, where the checkpoint pairs the two halves of a head.
            if heads := rotated.get(name.split(".")[-2]):
                values = values.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2)
            values = values.reshape(tensor.shape).astype(np.float16 if len(tensor.shape) > 1 else np.float32)
            writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)


def convert(download, output):
    for name in FILES:
        hf_hub_download(MODEL, name, revision=REVISION, local_dir=download)
    config = json.loads((download / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, download)
    add_weights(writer, download, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
