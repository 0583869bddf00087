"""Environments from outside this package.

Workers import these modules, so only `jaxmarl` and `own` may import JAX.
"""
