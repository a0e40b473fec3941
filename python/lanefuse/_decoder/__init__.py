"""A whole language model from lanefuse's ops. Start with model.py, which holds all of its arithmetic.

Loading goes from checkpoint.py (files and tensors) through config.py and weights.py to a Model. Running goes from
decoder.py (the calls and their checks) through schedule.py (who runs when, in which pages) to steps.py.
"""

from .decoder import Decoder, Generation, Token

__all__ = ["Decoder", "Generation", "Token"]
