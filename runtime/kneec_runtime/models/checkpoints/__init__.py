"""From files to weights: read once, pinned, unpacked without running code, renamed, loaded strictly."""
