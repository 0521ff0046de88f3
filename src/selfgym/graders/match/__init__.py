"""Grading an answer by whether it means the same as a reference."""
