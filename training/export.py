"""Writes a run's last checkpoint as a transformers model: T5 v1.1 if it has an encoder, else Llama."""

import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
import transformers
from torch import Tensor

from pipeline.tokens.vocabulary import EOS, FILES, PAD, read_vocabulary
from pipeline.workspace.storage import clear
from training.model.constants import FARTHEST_POSITION, NORM_EPSILON, POSITION_BUCKETS, ROTARY_BASE
from training.recipe import Recipe
from training.run import Run

Weights = dict[str, Tensor]


def export(run: Run) -> None:
    plan = run.plan()
    shards = run.folder / plan.shards
    weights = read_weights(run.checkpoint(run.step()))
    weights["embedding.weight"] = weights["embedding.weight"][: len(read_vocabulary(shards))]
    model = (_t5 if plan.recipe.has_encoder else _llama)(weights, plan.recipe)

    unfinished = run.folder / "hf.unfinished"
    clear(unfinished)
    transformers.logging.disable_progress_bar()
    model.save_pretrained(unfinished)
    for name in FILES:
        shutil.copyfile(shards / name, unfinished / name)
    shutil.rmtree(run.folder / "hf", ignore_errors=True)
    unfinished.rename(run.folder / "hf")


def read_weights(checkpoint: Path) -> Weights:
    """Whole tensors in fp32, whatever the layout that saved them."""
    with warnings.catch_warnings(action="ignore"):  # on there being no process group, and Megatron's on import
        stored = dcp.FileSystemReader(checkpoint).read_metadata().state_dict_metadata
        sizes = {name: getattr(entry, "size", None) for name, entry in stored.items()}
        weights = {
            name: torch.empty(size) for name, size in sizes.items() if size and not name.startswith("optimizer.")
        }
        dcp.load(weights, checkpoint_id=checkpoint, no_dist=True)
    return weights


def _unpack(packed: Tensor, heads: int, parts: int) -> list[Tensor]:
    """Megatron keeps the query, key and value rows of each head together."""
    return [rows.flatten(0, 1) for rows in packed.unflatten(0, (heads, parts, -1)).unbind(1)]


def _t5(weights: Weights, recipe: Recipe) -> Any:
    shape, depth = recipe.model, recipe.schedule.stages[-1]
    config = transformers.T5Config(
        vocab_size=len(weights["embedding.weight"]),
        d_model=shape.hidden,
        d_kv=shape.hidden // shape.heads,
        d_ff=shape.feed_forward,
        num_heads=shape.heads,
        num_layers=depth.encoder,
        num_decoder_layers=depth.decoder,
        feed_forward_proj="gated-gelu",
        relative_attention_num_buckets=POSITION_BUCKETS,
        relative_attention_max_distance=FARTHEST_POSITION,
        layer_norm_epsilon=NORM_EPSILON,
        pad_token_id=PAD,
        eos_token_id=EOS,
        decoder_start_token_id=PAD,
    )
    tied = ("shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head")
    state = dict.fromkeys(tied, weights["embedding.weight"])
    for stack in ("encoder", "decoder"):
        state[f"{stack}.final_layer_norm"] = weights[f"{stack}_norm.weight"]
        state[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"] = weights[f"{stack}_bias.weight"].T
        for i in range(getattr(depth, stack)):
            block = _t5_block(_under(weights, f"{stack}_layers.{i}."), shape.heads, config.d_kv**-0.5)
            state |= {f"{stack}.block.{i}.layer.{name}": tensor for name, tensor in block}
    # With a tied head, T5 divides the decoder's output by the root of the width. The trained model does not.
    state["decoder.final_layer_norm"] = state["decoder.final_layer_norm"] * shape.hidden**0.5
    return _filled(transformers.T5ForConditionalGeneration(config), state)


def _t5_block(layer: Weights, heads: int, scale: float) -> Iterator[tuple[str, Tensor]]:
    """T5 does not scale attention scores, so the scale goes into the queries."""

    def attention(prefix: str, query: Tensor, key: Tensor, value: Tensor, out: Tensor) -> Iterator[tuple[str, Tensor]]:
        return zip((f"{prefix}.{name}" for name in "qkvo"), (query * scale, key, value, out), strict=True)

    query, key, value = _unpack(layer["self_attention.linear_qkv"], heads, 3)
    yield "0.layer_norm", layer["input_layernorm"]
    yield from attention("0.SelfAttention", query, key, value, layer["self_attention.linear_proj"])
    last = 1
    if "cross_attention.linear_q" in layer:
        key, value = _unpack(layer["cross_attention.linear_kv"], heads, 2)
        query, out = layer["cross_attention.linear_q"], layer["cross_attention.linear_proj"]
        yield "1.layer_norm", layer["pre_cross_attn_layernorm"]
        yield from attention("1.EncDecAttention", query, key, value, out)
        last = 2
    yield f"{last}.layer_norm", layer["pre_mlp_layernorm"]
    matrices = (*layer["mlp.linear_fc1"].chunk(2), layer["mlp.linear_fc2"])
    yield from zip((f"{last}.DenseReluDense.{name}" for name in ("wi_0", "wi_1", "wo")), matrices, strict=True)


def _llama(weights: Weights, recipe: Recipe) -> Any:
    shape, layers = recipe.model, recipe.schedule.stages[-1].decoder
    config = transformers.LlamaConfig(
        vocab_size=len(weights["embedding.weight"]),
        hidden_size=shape.hidden,
        intermediate_size=shape.feed_forward,
        num_attention_heads=shape.heads,
        num_hidden_layers=layers,
        max_position_embeddings=recipe.data.length,
        rms_norm_eps=NORM_EPSILON,
        rope_parameters={"rope_type": "default", "rope_theta": float(ROTARY_BASE)},
        tie_word_embeddings=True,
        pad_token_id=PAD,
        bos_token_id=EOS,
        eos_token_id=EOS,
    )
    state = dict.fromkeys(("model.embed_tokens", "lm_head"), weights["embedding.weight"])
    state["model.norm"] = weights["decoder_norm.weight"]
    for i in range(layers):
        layer = _under(weights, f"decoder_layers.{i}.")
        attention = (*_unpack(layer["self_attention.linear_qkv"], shape.heads, 3), layer["self_attention.linear_proj"])
        feed_forward = (*layer["mlp.linear_fc1"].chunk(2), layer["mlp.linear_fc2"])
        block = {"input_layernorm": layer["input_layernorm"], "post_attention_layernorm": layer["pre_mlp_layernorm"]}
        block |= zip((f"self_attn.{name}_proj" for name in "qkvo"), attention, strict=True)
        block |= zip((f"mlp.{name}_proj" for name in ("gate", "up", "down")), feed_forward, strict=True)
        state |= {f"model.layers.{i}.{name}": tensor for name, tensor in block.items()}
    return _filled(transformers.LlamaForCausalLM(config), state)


def _under(weights: Weights, prefix: str) -> Weights:
    return {k.removeprefix(prefix).removesuffix(".weight"): v for k, v in weights.items() if k.startswith(prefix)}


def _filled(model: Any, state: Weights) -> Any:
    model.load_state_dict({f"{name}.weight": tensor for name, tensor in state.items()})
    return model
