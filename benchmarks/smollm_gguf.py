"""Convert a downloaded SmolLM2 to a 16-bit GGUF file. `local_model.py` runs this in its throwaway environment."""

import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from gguf import MODEL_ARCH, GGUFWriter, LlamaFileType, SpecialVocab, TensorNameMap, TokenType
from safetensors.numpy import load_file


def describe_network(writer, config):
    writer.add_file_type(LlamaFileType.MOSTLY_F16)
    for add, key in {
        writer.add_context_length: "max_position_embeddings",
        writer.add_embedding_length: "hidden_size",
        writer.add_block_count: "num_hidden_layers",
        writer.add_head_count: "num_attention_heads",
        writer.add_head_count_kv: "num_key_value_heads",
        writer.add_feed_forward_length: "intermediate_size",
        writer.add_layer_norm_rms_eps: "rms_norm_eps",
        writer.add_rope_freq_base: "rope_theta",
    }.items():
        add(config[key])


def describe_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    text_of = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = [TokenType.NORMAL] * len(text_of)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text_of[number] for number in range(len(text_of))])
    writer.add_token_types(kinds)
    vocabulary = SpecialVocab(folder, load_merges=True)
    vocabulary.add_special_token["bos"] = False  # the chat template opens the prompt itself
    vocabulary.add_to_gguf(writer)


def paired_rows(rows, head_size):
    """Rotary embeddings turn row i of a head with row i + half in transformers, but neighbours in llama.cpp."""
    head, within = np.divmod(np.arange(rows), head_size)
    return head * head_size + within // 2 + within % 2 * (head_size // 2)


def convert(folder, target):
    config = json.loads((folder / "config.json").read_bytes())
    writer = GGUFWriter(target, "llama")
    describe_network(writer, config)
    describe_tokenizer(writer, folder)
    layout = TensorNameMap(MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(folder / "model.safetensors").items():
        layer = layout[name.removesuffix(".weight")]
        if layer.endswith(("attn_q", "attn_k")):
            weights = weights[paired_rows(len(weights), config["hidden_size"] // config["num_attention_heads"])]
        writer.add_tensor(f"{layer}.weight", weights.astype(np.float16 if weights.ndim > 1 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), sys.argv[2])
