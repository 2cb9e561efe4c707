"""Reads tables as people save them, for the compiler, the kernel and training alike. Needs no torch."""
