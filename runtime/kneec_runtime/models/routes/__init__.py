"""Chooses each encoder's route (compiled, eager, autocast or fp32) by testing its accuracy and speed.

This package treats an encoder as any callable from a batch of images to tensors.
"""
