"""Trains the coefficients that ship in osls_dask/maths/coefficients.json. Start at __main__.py."""
