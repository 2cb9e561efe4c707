"""Chooses how each encoder runs on the device that a lane finds, and keeps that choice sound during the run.

Nothing here knows what an encoder is made of. It is any callable from a batch of images to tensors.
"""
