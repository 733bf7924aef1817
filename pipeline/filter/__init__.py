"""The cheap measurements: language, length, repetition and sensitive terms."""
