"""T5 with DeepNorm: each sublayer gives norm(alpha * x + F(x)), where T5's gives x + F(norm(x))."""

from typing import Any

import transformers
from torch import Tensor, nn


class DeepNormT5Config(transformers.T5Config):
    model_type = "deepnorm_t5"  # of its own, so that the weights cannot be taken for a plain T5's
    encoder_alpha: float = 1.0
    decoder_alpha: float = 1.0


class _DeepNorm:
    config_class = DeepNormT5Config

    def __init__(self: Any, config: DeepNormT5Config) -> None:
        super().__init__(config)  # type: ignore[call-arg]
        for name, block in list(self.named_modules()):
            for sublayer in block.layer if name.split(".")[-2:-1] == ["block"] else ():
                sublayer.post_norm, sublayer.layer_norm = sublayer.layer_norm, nn.Identity()
                sublayer.alpha = config.decoder_alpha if "decoder" in name else config.encoder_alpha
                sublayer.register_forward_hook(_normalise)


class DeepNormT5ForConditionalGeneration(_DeepNorm, transformers.T5ForConditionalGeneration):
    pass


class DeepNormT5ForSequenceClassification(_DeepNorm, transformers.T5ForSequenceClassification):
    pass


class DeepNormT5ForTokenClassification(_DeepNorm, transformers.T5ForTokenClassification):
    pass


class DeepNormT5ForQuestionAnswering(_DeepNorm, transformers.T5ForQuestionAnswering):
    pass


def _normalise(sublayer: Any, inputs: tuple[Tensor, ...], output: Any) -> Any:
    """Attention gives a tuple, with the states first. They have the residual in them once already."""
    states = output if isinstance(output, Tensor) else output[0]
    normalised = sublayer.post_norm(states + (sublayer.alpha - 1) * inputs[0])
    return normalised if isinstance(output, Tensor) else (normalised, *output[1:])


AUTO = {
    "AutoConfig": DeepNormT5Config,
    "AutoModelForSeq2SeqLM": DeepNormT5ForConditionalGeneration,
    "AutoModelForSequenceClassification": DeepNormT5ForSequenceClassification,
    "AutoModelForTokenClassification": DeepNormT5ForTokenClassification,
    "AutoModelForQuestionAnswering": DeepNormT5ForQuestionAnswering,
}
