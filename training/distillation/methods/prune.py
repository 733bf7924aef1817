"""The teacher without its least important heads and neurons, and mended, which then learns as in `kd`."""

from bisect import bisect_left
from itertools import accumulate

from pipeline.progress import log
from pipeline.tasks.reading import sample
from training.distillation import pruning
from training.distillation.halves import Batches
from training.distillation.school import DEVICE, School
from training.distillation.slim import Slim
from training.finetuning.batches import padded
from training.finetuning.grouping import groups
from training.finetuning.kinds import KINDS

_MOST_EXAMPLES, _TOKENS, _TOKENS_AT_ONCE = 2048, 16384, 1024  # that heads and neurons are ranked and mended on


def shaped(school: School, size: int) -> Slim:
    whole = ranked(school, "teacher", school.teacher.model)
    return pruning.sliced(whole, pruning.widths_within(whole, size))


def distil(school: School, size: int) -> Slim:
    name, whole = f"student-{size}", ranked(school, "teacher", school.teacher.model)
    return school.taught(name, lambda: pruned(school, name, whole, size), [school.teacher], school.usual_aim())


def ranked(school: School, name: str, model: Slim) -> Slim:
    def rank() -> Slim:
        log.info("%s: ranking heads and neurons", name)
        return pruning.ranked(model, _probes(school))

    return school.once(f"{name}-ranked", rank)


def pruned(school: School, name: str, whole: Slim, size: int) -> Slim:
    def prune() -> Slim:
        log.info("%s: pruning and mending", name)
        return pruning.pruned(whole, size, _probes(school))

    return school.once(f"{name}-pruned", prune)


def _probes(school: School) -> Batches:
    config = school.start.config
    features = KINDS[school.kind].features(sample(school.train, _MOST_EXAMPLES), school.tokenizer, config)
    lengths = [len(feature["input_ids"]) for feature in features]
    chosen = groups(lengths[: bisect_left(list(accumulate(lengths)), _TOKENS) + 1], _TOKENS_AT_ONCE)
    batches = (padded([features[index] for index in group], config.pad_token_id) for group in chosen)
    return [{name: tensor.to(DEVICE) for name, tensor in batch.items()} for batch in batches]
