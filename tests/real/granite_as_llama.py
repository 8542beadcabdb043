"""Granite rewritten as a Llama model: safetensors that call tools, and that mistral.rs runs.

The two architectures differ only in four constant factors, which can go into the weights.
"""

import json
import shutil

from tests.real import servers

SAME_IN_BOTH = [
    *("hidden_size", "intermediate_size", "hidden_act", "vocab_size", "rms_norm_eps"),
    *("num_hidden_layers", "num_attention_heads", "num_key_value_heads"),
    *("max_position_embeddings", "rope_theta", "bos_token_id", "eos_token_id"),
]


def folder():
    made, source = servers.REAL / "granite-as-llama", servers.granite_folder()
    if not (made / "config.json").exists():
        import ml_dtypes
        from safetensors.numpy import load_file, save_file

        granite = json.loads((source / "config.json").read_text())
        left_out = shutil.ignore_patterns("config.json", "*.safetensors", ".cache")
        shutil.copytree(source, made, ignore=left_out, dirs_exist_ok=True)
        tensors = {
            name: (tensor.astype("float32") * factor).astype(ml_dtypes.bfloat16)
            for stored in load_file(source / "model.safetensors").items()
            for name, tensor, factor in _renamed(*stored, granite)
        }
        save_file(tensors, made / "model.safetensors")
        llama = {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
        llama |= {"tie_word_embeddings": False} | {key: granite[key] for key in SAME_IN_BOTH}
        (made / "config.json").write_text(json.dumps(llama))
    return made


def _renamed(name, tensor, granite):
    """Each of Llama's tensors that comes from this one, with the factor to apply."""
    if "embed_tokens" in name:
        yield name, tensor, granite["embedding_multiplier"]
        yield "lm_head.weight", tensor, 1 / granite["logits_scaling"]
    elif "q_proj" in name:
        head_size = granite["hidden_size"] / granite["num_attention_heads"]
        yield name, tensor, granite["attention_multiplier"] * head_size**0.5
    elif "input_linear" in name:
        half = len(tensor) // 2
        yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), tensor[:half], 1
        yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), tensor[half:], 1
    elif "output_linear" in name or "o_proj" in name:
        name = name.replace("shared_mlp.output_linear", "mlp.down_proj")
        yield name, tensor, granite["residual_multiplier"]
    else:
        yield name, tensor, 1
