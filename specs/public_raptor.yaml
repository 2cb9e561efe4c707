# The popular public Raptor blend. It needs no weights of your own: `kneec lock` it, then `kneec push` it.
families: [raptor_v5, raptor_v10, raptor_v5_reversed, raptor_v8]
reducer: prob
weights: {raptor_v5: 0.6, raptor_v10: 0.1, raptor_v5_reversed: 0.1, raptor_v8: 0.2}
