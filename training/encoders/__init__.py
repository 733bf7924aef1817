"""BERT, CLOWER, LERT and ERNIE: their recipes, examples, objectives and network, for the one trainer."""
