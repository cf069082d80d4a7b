"""Compiled code: rows and a feature map in, sums and moments out."""
