"""Importing this gives the shipped ops their gradients, each as a function for _gradients.register_backward."""

from . import attention, products, rows

__all__ = ["attention", "products", "rows"]
