"""The runners of code. They are copied into the sandbox, so they import nothing else of selfgym's.

They may run on the system's Python, which can be as old as 3.8.
"""
