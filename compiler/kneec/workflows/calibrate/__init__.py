"""Turns the timings of finished runs into a machine profile."""
