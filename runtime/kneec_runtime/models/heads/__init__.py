"""One file a head. Its folder says how it is fed; see `kneec_runtime.plan.Feed`."""
