"""What `patch` is made of.

A family (such as norms.py or experts.py) says which modules one of our ops can stand for. It runs a module's forward on
probes (stand_in.py), and reads the formula from the operations (formula.py). The outcome is a plan, which holds until
something that the forward read changes (plans.py). A redirected module looks up its plan on each call (redirect.py).

Attention stands apart, since transformers already sends it through one function (sdpa.py, implementation.py). So
does RoPE (rotary.py).
"""
