families: [gated80, coupled64, dino_base]
reducer: prob
