"""Simulators that are not written in JAX, run in worker processes.

Workers import this package's modules, so none of them may import JAX.
"""
