inputs:
  stack: {recipe: stack, slices: [3, 2, 2, 2, 2], span: [0.2, 0.8], crop_mm: 130, size: 64}
sources:
  mine: {local: ../weights}
families:
  resnet:
    input: stack
    encoder: test_resnet # timm's smallest
    head: window_attention
    windows: 3
    source: mine
    checkpoints: resnet_f{fold}.pt
    folds: 5
    seconds_per_study: 0.01 # until the lock has counted it
    trained_on: folds.csv
    oof: oof/resnet.csv
  teammate:
    like: resnet
    model: my_net.py:build
    checkpoints: teammate_f{fold}.ckpt
    rename: {net.: ""} # they were saved from a wrapper that holds the model as `self.net`
    oof: oof/teammate.csv
references:
  planted: ../data/train.csv
study_folds: folds.csv
