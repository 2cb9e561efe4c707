# Five families, 25 members, two decode groups.
families: [dino_base, dino_deep, dino_hybrid, convnext_large, coupled64]
reducer: rank
