"""Generates src/api/cuda.def from the CUDA headers and a file of annotations."""
