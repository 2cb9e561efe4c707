"""Resampling and building blocks for 3D networks."""
