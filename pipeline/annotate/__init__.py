"""Words, parts of speech, entities and dependency relations, for a share of a release."""
