"""Grading by a list of checks. Code decides those that it can, and a judge model the rest."""
