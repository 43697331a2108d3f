"""Packs a downloaded SmolLM2 model for llama.cpp: `python convert.py FOLDER OUT.gguf`."""

import json
import sys
from pathlib import Path

import gguf
import numpy


def weights(path):
    """A safetensors file is the size of its index, the index in JSON, and then the numbers."""
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        numbers = numpy.fromfile(file, numpy.uint8)
    index.pop("__metadata__", None)
    for name, entry in index.items():
        stored = numbers[slice(*entry["data_offsets"])]
        values = gguf.dequantize(stored, gguf.GGMLQuantizationType[entry["dtype"]])
        yield name, values.reshape(entry["shape"])


def rotary_order(rows, head_size):
    """Within a head, the download pairs row i with row i + half; llama.cpp pairs neighbours."""
    half = head_size // 2
    within = [row for first in range(half) for row in (first, first + half)]
    return [head + row for head in range(0, rows, head_size) for row in within]


def describe(writer, config):
    for key, add in {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
        "bos_token_id": writer.add_bos_token_id,
        "eos_token_id": writer.add_eos_token_id,
    }.items():
        add(config[key])


def add_vocabulary(writer, tokenizer):
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])


def main(folder, target):
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    describe(writer, config)
    add_vocabulary(writer, json.loads((folder / "tokenizer.json").read_bytes()))
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, values in weights(folder / "model.safetensors"):
        layer = names[name.removesuffix(".weight")]
        if layer.endswith(("attn_q", "attn_k")):
            values = values[rotary_order(len(values), head_size)]
        precision = numpy.float16 if values.ndim > 1 else numpy.float32
        writer.add_tensor(f"{layer}.weight", values.astype(precision))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
