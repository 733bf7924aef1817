"""T5 with DeepNorm: each sublayer gives norm(alpha * x + F(x)), where T5's gives x + F(norm(x))."""

from typing import Any

from torch import Tensor, nn
from transformers import T5Config, T5ForConditionalGeneration


class DeepNormT5Config(T5Config):
    model_type = "deepnorm_t5"  # of its own, so that the weights cannot be taken for a plain T5's
    encoder_alpha: float = 1.0
    decoder_alpha: float = 1.0


class DeepNormT5ForConditionalGeneration(T5ForConditionalGeneration):
    config_class = DeepNormT5Config

    def __init__(self, config: DeepNormT5Config) -> None:
        super().__init__(config)
        for stack, alpha in ((self.encoder, config.encoder_alpha), (self.decoder, config.decoder_alpha)):
            for sublayer in (sublayer for block in stack.block for sublayer in block.layer):
                sublayer.post_norm, sublayer.layer_norm, sublayer.alpha = sublayer.layer_norm, nn.Identity(), alpha
                sublayer.register_forward_hook(_normalise)


def _normalise(sublayer: Any, inputs: tuple[Tensor, ...], output: Any) -> Any:
    """Attention gives a tuple, with the states first. They have the residual in them once already."""
    states = output if isinstance(output, Tensor) else output[0]
    normalised = sublayer.post_norm(states + (sublayer.alpha - 1) * inputs[0])
    return normalised if isinstance(output, Tensor) else (normalised, *output[1:])
