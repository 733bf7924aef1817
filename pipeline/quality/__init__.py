"""The self-trained TF-IDF classifier."""
