families: [resnet, vit, own]
reducer: prob
weights: {resnet: 2, vit: 1, own: 1}
