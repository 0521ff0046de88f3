"""The runners of code. They are the scripts of sandboxed workers, so they import no more than those can.

They may run on the system's Python, which can be as old as 3.9.
"""
