# The same ten members as pair_prob.yaml, by the mean of their ranks.
families: [gated80, coupled64]
reducer: rank
cap: 540
