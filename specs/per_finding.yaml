# The pair for most findings, and a roster of their own for three.
families: [gated80, coupled64]
reducer: prob
per_finding:
  Fracture: {coupled64: 2, dino_base: 1}
  Baker's: [dino_base, window_bag]
  Effusion: {gated80: 3, window_bag: 1}
