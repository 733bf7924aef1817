"""Megatron's weights in a transformers model: T5 v1.1 if it has an encoder, else Llama."""

from collections.abc import Iterator
from typing import Any

import transformers
from torch import Tensor

from pipeline.tokens.vocabulary import EOS, PAD
from training.export.reading import Weights
from training.model.constants import FARTHEST_POSITION, NORM_EPSILON, POSITION_BUCKETS, ROTARY_BASE, STACKS
from training.model.deepnorm import deepnorm
from training.recipe import Recipe


def unpack(packed: Tensor, heads: int, parts: int) -> list[Tensor]:
    """Megatron keeps the query, key and value rows of each head together."""
    return [rows.flatten(0, 1) for rows in packed.unflatten(0, (heads, parts, -1)).unbind(1)]


def t5(weights: Weights, recipe: Recipe) -> Any:
    shape, depth = recipe.model, recipe.schedule.stages[-1]
    config_class, model_class, norm, alphas = (
        transformers.T5Config,
        transformers.T5ForConditionalGeneration,
        "layer_norm",
        {},
    )
    if shape.norm == "deep":
        from training.export.shipped import modeling_deepnorm_t5 as deep

        config_class, model_class, norm = deep.DeepNormT5Config, deep.DeepNormT5ForConditionalGeneration, "post_norm"
        alphas = {f"{stack}_alpha": deepnorm(recipe, stack).alpha for stack in STACKS}
    config = config_class(
        **alphas,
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
    for stack in STACKS:
        state[f"{stack}.final_layer_norm"] = weights[f"{stack}_norm.weight"]
        state[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"] = weights[f"{stack}_bias.weight"].T
        for i in range(getattr(depth, stack)):
            block = _t5_block(_under(weights, f"{stack}_layers.{i}."), shape.heads, config.d_kv**-0.5, norm)
            state |= {f"{stack}.block.{i}.layer.{name}": tensor for name, tensor in block}
    # With a tied head, T5 divides the decoder's output by the root of the width. The trained model does not.
    state["decoder.final_layer_norm"] = state["decoder.final_layer_norm"] * shape.hidden**0.5
    return _filled(model_class(config), state)


def _t5_block(layer: Weights, heads: int, scale: float, norm: str) -> Iterator[tuple[str, Tensor]]:
    """T5 does not scale attention scores, so the scale goes into the queries."""

    def attention(prefix: str, query: Tensor, key: Tensor, value: Tensor, out: Tensor) -> Iterator[tuple[str, Tensor]]:
        return zip((f"{prefix}.{name}" for name in "qkvo"), (query * scale, key, value, out), strict=True)

    query, key, value = unpack(layer["self_attention.linear_qkv"], heads, 3)
    yield f"0.{norm}", layer["self_norm"]
    yield from attention("0.SelfAttention", query, key, value, layer["self_attention.linear_proj"])
    last = 1
    if "cross_attention.linear_q" in layer:
        key, value = unpack(layer["cross_attention.linear_kv"], heads, 2)
        query, out = layer["cross_attention.linear_q"], layer["cross_attention.linear_proj"]
        yield f"1.{norm}", layer["cross_norm"]
        yield from attention("1.EncDecAttention", query, key, value, out)
        last = 2
    yield f"{last}.{norm}", layer["mlp_norm"]
    matrices = (*layer["mlp.linear_fc1"].chunk(2), layer["mlp.linear_fc2"])
    yield from zip((f"{last}.DenseReluDense.{name}" for name in ("wi_0", "wi_1", "wo")), matrices, strict=True)


def llama(weights: Weights, recipe: Recipe) -> Any:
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
        attention = (*unpack(layer["self_attention.linear_qkv"], shape.heads, 3), layer["self_attention.linear_proj"])
        feed_forward = (*layer["mlp.linear_fc1"].chunk(2), layer["mlp.linear_fc2"])
        block = {"input_layernorm": layer["self_norm"], "post_attention_layernorm": layer["mlp_norm"]}
        block |= zip((f"self_attn.{name}_proj" for name in "qkvo"), attention, strict=True)
        block |= zip((f"mlp.{name}_proj" for name in ("gate", "up", "down")), feed_forward, strict=True)
        state |= {f"model.layers.{i}.{name}": tensor for name, tensor in block.items()}
    return _filled(transformers.LlamaForCausalLM(config), state)


def _under(weights: Weights, prefix: str) -> Weights:
    return {k.removeprefix(prefix).removesuffix(".weight"): v for k, v in weights.items() if k.startswith(prefix)}


def _filled(model: Any, state: Weights) -> Any:
    model.load_state_dict({f"{name}.weight": tensor for name, tensor in state.items()})
    return model
