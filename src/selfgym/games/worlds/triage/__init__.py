"""The world Triage."""
