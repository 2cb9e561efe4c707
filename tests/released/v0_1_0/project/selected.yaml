# Chosen by `kneec select` among 3 families, on 40 studies.
# Fitted score 0.5551; the procedure, cross-fitted, 0.4776.
format: 1
catalog: catalog.yaml
families: [own, resnet, vit]
reducer: prob
cap: 400
selected_on: e228e668-722bdbe1-df104e2c-ccb8242e-c80f8f66-857b71e8-72bc823e-d3e484c4
