"""What is known of each character: four bytes, in the order of `COLUMNS`.

A label is stored as one more than its place in the tagger's list, and 0 is unknown.
"""

COLUMNS = ("marks", "pos", "entity", "relation")
MARKS, POS, ENTITY, RELATION = range(4)

# Marks, beside the shards' WORD_START and SENTENCE_START. The first two tie a character to the one before it.
IN_PHRASE, IN_ENTITY, PROPER_NOUN = 4, 8, 16
NO_ENTITY = "O"  # the first of the entity labels
