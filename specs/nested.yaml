# Probabilities within each kind of model, ranks between the two kinds.
families: [coatnets, dinos]
reducer: rank
weights: {coatnets: 0.7, dinos: 0.3}
blends:
  coatnets: {families: [gated80, coupled64], reducer: prob}
  dinos: {families: [dino_base, dino_deep], reducer: logit, fold_reducer: prob}
