# Two CoAtNet families of five folds each, by the mean of their probabilities.
families: [gated80, coupled64]
reducer: prob
cap: 540
