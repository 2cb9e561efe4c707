# Written by `kneec calibrate`. A catalog uses it through its `profile` key.
format: 1
name: 1 x cpu, 2 cores
device: cpu
lanes: 1
readers: 2
slow_day:
  value: 1.34
  basis: measured
  source: the same code took 5.6 to 7.5 s a study in three full runs (TianK003/RSNA-KneeMRI-kaggle-competition)
start_seconds:
  value: 4.221
  basis: measured
  source: 40 studies of scored-oof
weights_mb_per_second:
  value: 20.0
  basis: measured
  source: attached weights came at 10 to 35 MB/s when cold (justweb-s/rsna-knee-efficiency)
load_seconds_per_member:
  value: 1.5
  basis: estimated
  source: public logs show 1.5 to 2 s for loading a DINOv2-small member and predicting three studies
compile_seconds:
  value: 180.0
  basis: estimated
  source: a guess for torch.compile on two cores, for each encoder
read_seconds_per_group:
  value: 0.0
  basis: estimated
  source: carried over from what was measured on this machine
read_seconds_per_slice:
  value: 0.0002522
  basis: estimated
  source: carried over from what was measured on this machine
reading_drag:
  value: 1.0
  basis: estimated
  source: readers and lanes share the cores
inputs:
  my_crop.py:read:9@32:
    value: 0.007295
    basis: measured
    source: 40 studies of scored-oof
  slots:18@32:
    value: 0.001675
    basis: measured
    source: 40 studies of scored-oof
  stack:11@32:
    value: 0.0006147
    basis: measured
    source: 40 studies of scored-oof
gmac_per_second:
  value: 1.494
  basis: estimated
  source: carried over from what was measured on this machine
head_seconds:
  value: 0.002
  basis: estimated
  source: a guess of some twenty small launches for each member and study
encoders:
  'my_net.py:build{"width": 4}@32':
    value: 0.001103
    basis: measured
    source: 40 studies of scored-oof
    compiled: false
    load_seconds: 0.01271
  test_resnet@32:
    value: 0.001857
    basis: measured
    source: 40 studies of scored-oof
    compiled: false
    load_seconds: 0.05608
  test_vit@32:
    value: 0.0007658
    basis: measured
    source: 40 studies of scored-oof
    compiled: false
    load_seconds: 0.05399
aggregation_seconds:
  value: 0.1023
  basis: measured
  source: 40 studies of scored-oof
aggregation_seconds_per_member:
  value: 0.0
  basis: measured
  source: 40 studies of scored-oof
host_gib:
  value: 27.9
  basis: measured
  source: Kaggle's machine has about 30 GB
gpu_gib:
  value: 15.0
  basis: measured
  source: a T4 on Kaggle shows 15 GiB
lane_host_gib:
  value: 0.5979
  basis: measured
  source: 40 studies of scored-oof
reader_host_gib:
  value: 0.1357
  basis: measured
  source: 40 studies of scored-oof
lane_gpu_gib:
  value: 1.5
  basis: estimated
  source: a guess for the CUDA context, cuDNN's workspace and fragmentation
