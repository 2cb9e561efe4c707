# Small encoders, for `kneec run specs/small_demo.yaml --synthetic 4`.
families: [demo_plain, demo_gated]
reducer: prob
