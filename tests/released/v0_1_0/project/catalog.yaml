inputs:
  stack: {recipe: stack, slices: [3, 2, 2, 2, 2], span: [0.1, 0.9], crop_mm: 130, size: 32}
  slots: {recipe: slots, slices: 3, span: [0.2, 0.8], crop_mm: 130, size: 32}
  centred: {recipe: my_crop.py:read, slices: [3, 3, 3], size: 32, options: {crop_mm: 120}}
sources:
  mine: {local: weights}
families:
  resnet:
    input: stack
    encoder: test_resnet
    head: window_attention
    windows: 3
    source: mine
    checkpoints: resnet_f{fold}.pt
    folds: 2
    seconds_per_study: 0.01
    trained_on: folds.csv
    oof: oof/resnet.csv
  vit:
    like: resnet
    input: slots
    encoder: test_vit
    head: slot_attention
    windows: 1
    pooling: {Fracture: max}
    checkpoints: vit_f{fold}.safetensors
    oof: oof/vit_f{fold}.csv
  own:
    like: resnet
    input: centred
    model: my_net.py:build
    options: {width: 4}
    checkpoints: own_f{fold}.ckpt
    rename: {net.: ""}
    oof: oof/own.csv
references:
  made_up: data/train.csv
study_folds: folds.csv
profile: profile.yaml
