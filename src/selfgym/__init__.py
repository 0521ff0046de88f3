"""Did this LLM agent really get better from its own experience, and at what cost?"""
