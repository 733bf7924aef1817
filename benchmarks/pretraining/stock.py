"""The peer for memory: megatron-core's own `T5Model` with its Adam, as Megatron-LM's pretrain_t5.py sets them up.

Widths, the gated feed-forward, the tied head and the lack of biases and dropout are the recipe's. Positions are
learned, because the local back end refuses a position bias.
"""

from functools import partial

import torch
import torch.nn.functional as F
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig, finalize_model_grads
from megatron.core.extensions.transformer_engine import HAVE_TE
from megatron.core.models.T5 import t5_spec
from megatron.core.models.T5.t5_model import T5Model
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig

from training.data.batch import Batch, pack
from training.data.examples import Data
from training.layout import Layout, embedding_rows
from training.recipe import Recipe
from training.stepping import Outcome, moved


def back_end(layout: Layout) -> str:
    return "Transformer Engine" if layout.gpu and HAVE_TE else "local"


class Stock:
    def __init__(self, recipe: Recipe, data: Data, layout: Layout) -> None:
        self._recipe, self._data, self._layout = recipe, data, layout
        depth, dtype = recipe.schedule.stages[-1], torch.bfloat16 if layout.bf16 else torch.float32
        configure = partial(
            TransformerConfig,
            hidden_size=recipe.model.hidden,
            num_attention_heads=recipe.model.heads,
            ffn_hidden_size=recipe.model.feed_forward,
            gated_linear_unit=True,
            activation_func=F.gelu,
            add_bias_linear=False,
            normalization="RMSNorm",
            hidden_dropout=0.0,
            attention_dropout=0.0,
            bf16=layout.bf16,
            params_dtype=dtype,
            use_cpu_initialization=not layout.gpu,
            finalize_model_grads_func=finalize_model_grads,
        )
        if back_end(layout) == "local":  # its block specs end in a norm of Transformer Engine's, and layer specs do not
            specs = t5_spec.encoder_model_with_local_spec(), t5_spec.decoder_model_with_local_spec()
        else:
            specs = (
                t5_spec.encoder_model_with_transformer_engine_default_spec(),
                t5_spec.decoder_model_with_transformer_engine_default_spec(),
            )
        config = configure(num_layers=depth.decoder)
        rows = embedding_rows(data.vocabulary_size)
        model = T5Model(
            config, configure(num_layers=depth.encoder), *specs, rows, recipe.data.length,
            share_embeddings_and_output_weights=True,
        ).to(torch.cuda.current_device(), dtype)  # fmt: skip
        self._model = DistributedDataParallel(config, DistributedDataParallelConfig(grad_reduce_in_fp32=True), model)
        adam = OptimizerConfig(lr=1e-4, bf16=layout.bf16, params_dtype=dtype)
        self._optimiser = get_megatron_optimizer(adam, [self._model])

    def step(self, done: int) -> Outcome:
        batch, size, length = self._recipe.data.batch, self._layout.micro_batch, self._recipe.data.length
        examples = [self._data.train[done * batch + row] for row in range(batch)]
        device = next(self._model.parameters()).device
        self._model.zero_grad_buffer()
        self._optimiser.zero_grad()
        losses = get_forward_backward_func()(
            forward_step_func=self._forward,
            data_iterator=(moved(pack(examples[at : at + size], length, 1), device) for at in range(0, batch, size)),
            model=[self._model],
            num_microbatches=batch // size,
            seq_length=length,
            micro_batch_size=size,
        )
        _, norm, _ = self._optimiser.step()
        return Outcome(float(sum(losses)) / len(losses), float(norm), 1e-4, sum(example.used for example in examples))

    def _forward(self, batches, model):
        batch: Batch = next(batches)
        read, written = batch.encoder_documents.T, batch.decoder_documents.T
        if back_end(self._layout) == "local":
            masks = [
                q[:, None, :, None] != k[:, None, None, :]
                for q, k in ((read, read), (written, written), (written, read))
            ]
            masks[1] |= torch.ones_like(masks[1]).triu(1)
        else:  # its fused attention takes masks of padding only
            padding = [(side < 0)[:, None, None, :] for side in (read, written)]
            masks = [padding[0], None, (padding[1], padding[0])]
        labels = torch.zeros_like(batch.decoder).flatten().index_put((batch.labelled,), batch.labels)
        losses = model(batch.encoder.T, batch.decoder.T, *masks, lm_labels=labels.view_as(batch.decoder).T)
        loss = losses.T.flatten()[batch.labelled].mean()
        return loss, lambda loss: (loss, loss.detach().clone())
