"""Checks that the kernel reproduces the stored predictions by which a family was chosen."""
