"""An objective of one's own: has the passage been turned back to front?"""

from training.encoders.objective import Objective


class Reversal(Objective):
    share: float = 0.5  # an option, which a recipe can set

    classes = 2
    reads = "pooled"

    def make(self, corpus, number, rng):
        passage, is_reversed = corpus.passage(number, corpus.length - 2), rng.random() < self.share
        example = corpus.example(passage[::-1] if is_reversed else passage)
        example.answer = int(is_reversed)
        return example
