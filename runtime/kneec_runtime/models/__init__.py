"""From volumes to probabilities: encoders, heads, checkpoints and what one lane computes."""
