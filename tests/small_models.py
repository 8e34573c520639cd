"""Tiny random checkpoints of any family, with a tokenizer of whole words."""

from pathlib import Path

import torch
import transformers
from conftest import sentences
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from interp_probe.model.sample import SAMPLE_TEXTS

ROWS = sentences(60)
SIZES = {
    32: "hidden_size d_model n_embd embedding_size word_embed_proj_dim attention_hidden_size",
    48: "intermediate_size d_ff d_inner ffn_dim encoder_ffn_dim decoder_ffn_dim",
    16: "moe_intermediate_size moe_shared_expert_intermediate_size",
    8: "head_dim d_kv d_head state_size attention_window",
    4: "num_attention_heads n_head n_heads num_heads num_key_value_heads rotary_dim num_experts "
    "encoder_attention_heads decoder_attention_heads num_local_experts n_routed_experts",
    3: "num_hidden_layers n_layer n_layers num_layers encoder_layers",
    2: "num_experts_per_tok decoder_layers num_decoder_layers eos_token_id",
    1: "pad_token_id",
    0: "bos_token_id",
    70: "max_position_embeddings n_positions max_seq_len",
    200: "vocab_size",
}


def tokenizer(bos=True):
    words = Tokenizer(models.WordLevel(unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
    words.train_from_iterator([*SAMPLE_TEXTS, *(text for text, _ in ROWS)], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, bos_token="<s>" if bos else None, eos_token="</s>"
    )


def save(family, folder="model", head=True, bos=True, **options):
    """Returns the model as plain transformers loads it."""
    kind = transformers.CONFIG_MAPPING[family]
    known = kind().to_dict()
    sizes = {name: size for size, names in SIZES.items() for name in names.split() if name in known}
    loader = transformers.AutoModelForCausalLM if head else transformers.AutoModel
    torch.manual_seed(0)
    loader.from_config(kind(**sizes | options)).save_pretrained(folder)
    tokenizer(bos).save_pretrained(folder)
    return loader.from_pretrained(folder).requires_grad_(False)


def edit(change, folder="model"):
    """Replace the stored tensors with `change(tensors)`."""
    path = Path(folder, "model.safetensors")
    tensors = {name: value.clone() for name, value in load_file(path).items()}
    save_file(change(tensors), path, {"format": "pt"})


def without(part):
    def change(tensors):
        assert any(part in name for name in tensors)
        return {name: value for name, value in tensors.items() if part not in name}

    return change


def output(plain, path, ids):
    """[tokens, width]: what a module returns for one unpadded text."""
    found = []
    with plain.get_submodule(path).register_forward_hook(lambda *call: found.append(call[2])):
        (plain.get_encoder() if plain.config.is_encoder_decoder else plain)(torch.tensor([ids]))
    value = found[0][0] if isinstance(found[0], tuple) else found[0]
    return value.flatten(0, -2)[: len(ids)].numpy()
