"""One run of a plan: mounts, reader and lane processes, the failure policy and the outputs."""
