"""A back end for Triton, which finds `compiler` and `driver` through an entry point.

Triton imports those two in every process, so they load nothing until Wavehost is in use.
"""
