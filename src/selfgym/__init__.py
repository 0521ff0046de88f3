"""Did this LLM agent really get better from its own experience, and at what cost?

`__init__.pyi` lists the public names. Each is imported on first use, so that the command is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
