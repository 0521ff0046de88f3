"""Curves, intervals and diagnostics: tables in, tables out."""
