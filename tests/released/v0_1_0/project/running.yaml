families: [own, pair]
reducer: rank
cap: 400
blends:
  pair: {families: [resnet, vit], reducer: logit}
per_finding:
  ACL: [own]
