"""What differs between the encoders and the models that write, for the code that needs no Megatron."""

from types import ModuleType

from training import sizing
from training.catalogue import AnyRecipe
from training.encoders import sizing as encoder_sizing
from training.encoders.recipe import EncoderRecipe


def sizing_of(recipe: AnyRecipe) -> ModuleType:
    """Has `parameters`, `flops_by_stage`, `characters_in_example` and `memory`."""
    return encoder_sizing if isinstance(recipe, EncoderRecipe) else sizing
