"""The transformer that every recipe trains."""
