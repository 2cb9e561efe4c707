# Every recipe and head at a size that runs in moments.
owner: tester
inputs:
  stack: {recipe: stack, slices: [5, 4, 4, 2, 3], span: [0.05, 0.95], crop_mm: 120, size: 56}
  deeper: {recipe: stack, slices: [29, 3, 3, 2, 3], span: [0.0, 1.0], crop_mm: 140, size: 48}
  slots: {recipe: slots, slices: 5, span: [0.2, 0.8], crop_mm: 130, size: 64}
  three:
    recipe: slots
    slices: 4
    span: [0.12, 0.88]
    crop_mm: null
    size: 64
    older_rules: [order, side, undecodable]
    slots:
      - {plane: sagittal, fat_suppressed: true}
      - {plane: coronal, fat_suppressed: true}
      - {plane: axial, fat_suppressed: true}
  centred: {recipe: "my_crop.py:read", slices: [4, 3, 3], size: 48}
sources:
  mine: {dataset: knee-weights, local: weights}
families:
  window:
    input: stack
    encoder: test_resnet
    resolution: 64
    head: window_attention
    windows: 9
    source: mine
    checkpoints: window{fold}.pt
    folds: 2
    trained_on: folds.csv
    oof: oof/window.csv
  gated: {like: window, input: deeper, head: gated_attention, view: mirrored, checkpoints: [gated.safetensors]}
  window_bag: {like: window, input: slots, windows: 2, view: reversed, checkpoints: [bag.pt]}
  slot:
    like: window
    input: slots
    encoder: test_vit
    head: slot_attention
    windows: 3
    pooling: {Fracture: max, ACL: top2}
    checkpoints: [slot.pt]
  token:
    input: three
    encoder: test_resnet
    encoder_weights: {source: mine, file: frozen.pt}
    head: token_attention
    source: mine
    checkpoints: [{file: heads.pt, key: "folds.{fold}.state_dict"}]
    folds: 2
  own: {input: centred, model: "my_net.py:build", source: mine, checkpoints: [own.pt], rename: {module.: ""}}
study_folds: folds.csv
