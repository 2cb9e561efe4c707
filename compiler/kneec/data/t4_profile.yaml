# Kaggle's machine with two T4s. `measured` figures were published by competitors, for their own code;
# none is from a kneec run, and none takes credit for kneec's speed-ups. `kneec calibrate` replaces them.
# The sources are GitHub repositories.
format: 1
name: Kaggle, two T4s (built in)
device: cuda
lanes: 2
readers: 2
slow_day:
  value: 1.34
  basis: measured
  source: the same code took 5.6 to 7.5 s a study in three full runs (TianK003/RSNA-KneeMRI-kaggle-competition)

start_seconds:
  value: 40
  basis: measured
  source: cold imports took 21 to 59 s (claverru/knee-abnormality); this is the middle
weights_mb_per_second:
  value: 20
  basis: measured
  source: attached weights came at 10 to 35 MB/s when cold (justweb-s/rsna-knee-efficiency)
load_seconds_per_member:
  value: 1.5
  basis: estimated
  source: public logs show 1.5 to 2 s for loading a DINOv2-small member and predicting three studies
compile_seconds:
  value: 180
  basis: estimated
  source: a guess for torch.compile on two cores, for each encoder

read_seconds_per_group:
  value: 1.46
  basis: measured
  source: 72% of the 2.03 s of loading a cold study went on headers (claverru/knee-abnormality)
read_seconds_per_slice:
  value: 0.009
  basis: estimated
  source: the other 0.57 s of that study, taken to cover 64 slices
reading_drag:
  value: 0.05
  basis: estimated
  source: a guess for readers and lanes sharing two cores

gmac_per_second:
  value: 2040
  basis: estimated
  source: CoAtNet-2's 47.5 GMAC at 42.9 images a second, taken to hold for every encoder
head_seconds:
  value: 0.002
  basis: estimated
  source: a guess of some twenty small launches for each member and study
encoders:
  coatnet_rmlp_2_rw_384@384:
    value: 0.02331
    basis: measured
    source: 42.9 windows a second on one T4, in one competitor's log; it may include decoding

aggregation_seconds:
  value: 2
  basis: estimated
  source: a guess for stopping the workers and writing three files
aggregation_seconds_per_member:
  value: 0.01
  basis: estimated
  source: a guess for ranking twelve columns of 1,322 values

host_gib:
  value: 27.9
  basis: measured
  source: Kaggle's machine has about 30 GB
gpu_gib:
  value: 15
  basis: measured
  source: a T4 on Kaggle shows 15 GiB
lane_host_gib:
  value: 2.5
  basis: estimated
  source: a guess for a process with torch and CUDA loaded
reader_host_gib:
  value: 1
  basis: estimated
  source: a guess that allows for 80 slices of 640 x 1280 in several copies
lane_gpu_gib:
  value: 1.5
  basis: estimated
  source: a guess for the CUDA context, cuDNN's workspace and fragmentation
