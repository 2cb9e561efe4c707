wheels: [volume_net/wheels/*.whl]

inputs:
  windows: {recipe: attention_bag/adapter.py:read, include: attention_bag/config.yaml}
  stacks: {recipe: locate_and_crop/adapter.py:read, include: locate_and_crop/config.yaml}
  crops: # the localiser runs once a study, for all the members that use its crops
    from: stacks
    model: locate_and_crop/adapter.py:locate
    source: locate_and_crop
    checkpoints: [{file: localiser.pth, key: ema}]
  volumes: {recipe: volume_net/adapter.py:read, include: volume_net/config.yaml}

sources:
  attention_bag: {local: attention_bag/weights}
  locate_and_crop: {local: locate_and_crop/weights}
  volume_net: {local: volume_net/weights}

families:
  bag:
    input: windows
    model: attention_bag/adapter.py:build
    source: attention_bag
    checkpoints: [{file: "fold{fold}.pt", key: ema}]
    folds: 2
    ignore: [plane_head.]
  generalist:
    input: crops
    model: locate_and_crop/adapter.py:build
    source: locate_and_crop
    checkpoints: [{file: generalist.pth, key: ema}]
  menisci:
    input: crops
    model: locate_and_crop/adapter.py:build
    source: locate_and_crop
    checkpoints: [{file: menisci.pth, key: ema}]
    findings: [Lateral Meniscus, Medial Meniscus]
  volume:
    input: volumes
    model: volume_net/adapter.py:build
    source: volume_net
    checkpoints: [{file: best.pt, key: model}]
