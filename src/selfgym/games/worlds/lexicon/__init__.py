"""The world Lexicon."""
