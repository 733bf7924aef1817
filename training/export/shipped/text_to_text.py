"""The pipeline `text2text-generation`, which transformers 5 no longer has."""

from typing import Any

from transformers import Pipeline


class TextToText(Pipeline):
    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, options, {}

    def preprocess(self, text: str) -> Any:
        return self.tokenizer(text, return_tensors="pt")

    def _forward(self, inputs: Any, **options: Any) -> Any:
        return {"ids": self.model.generate(**inputs, **options)}

    def postprocess(self, outputs: Any) -> dict[str, str]:
        """Sentinels stay, because they tell which gap each stretch fills."""
        dropped = (self.tokenizer.pad_token_id, self.tokenizer.eos_token_id)
        return {"generated_text": self.tokenizer.decode([i for i in outputs["ids"][0].tolist() if i not in dropped])}
