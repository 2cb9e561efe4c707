"""What a plan costs in minutes and memory."""
