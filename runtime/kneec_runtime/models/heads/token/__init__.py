"""Heads that see every slice of every slot as a token."""
