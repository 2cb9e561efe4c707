# Three public lineages, each combined as its authors do. The outer weights are a starting point, not a result.
families: [raptor, dino_public, rad]
reducer: rank
weights: {raptor: 0.6, dino_public: 0.25, rad: 0.15}
blends:
  raptor:
    families: [raptor_v5, raptor_v10, raptor_v5_reversed, raptor_v8]
    reducer: prob
    weights: {raptor_v5: 0.6, raptor_v10: 0.1, raptor_v5_reversed: 0.1, raptor_v8: 0.2}
  rad: {families: [radimagenet, rad_older], reducer: rank}
  rad_older: {families: [radimagenet_older], reducer: prob}
