# Kaggle's machine with two T4s. The `published` figures are competitors' timings of their own code. None is
# from a kneec run on a T4, and none takes credit for kneec's speed-ups there. `kneec calibrate --kaggle`
# replaces them with `measured` ones. The sources are GitHub repositories.
format: 1
name: Kaggle, two T4s (built in)
accelerator: {name: two T4s, machine_shape: NvidiaTeslaT4, card: Tesla T4, gpus: 2}
device: cuda
lanes: 2
readers: 2 # The four virtual CPUs are two physical cores.
cores: 4
slow_day:
  value: 1.34
  basis: published
  source: the same code took 5.6 to 7.5 s a study in three full runs (TianK003/RSNA-KneeMRI-kaggle-competition)

start_seconds:
  value: 40
  basis: published
  source: cold imports took 21 to 59 s (claverru/knee-abnormality); this is the middle
weights_mb_per_second:
  value: 20
  basis: published
  source: attached weights came at 10 to 35 MB/s when cold (justweb-s/rsna-knee-efficiency)
load_seconds_per_member:
  value: 1.5
  basis: estimated
  source: public logs show 1.5 to 2 s for loading a DINOv2-small member and predicting three studies
compile_seconds:
  value: 37
  basis: published
  source: five encoders took 17 to 37 s to compile (claverru/knee-abnormality); this is the longest

read_seconds_per_study:
  value: 0.1
  basis: estimated
  source: >-
    170 headers at the mount's 10 ms a file (justweb-s/rsna-knee-efficiency) over a reader's 32 threads,
    and about as long again to parse them
read_seconds_per_file:
  value: 0.0019
  basis: published
  source: >-
    a file is 0.69 MB on average, and two readers share the 730 MB/s that the mount gave to 64 threads
    (justweb-s/rsna-knee-efficiency)
read_seconds_per_group:
  value: 0
  basis: estimated
  source: a group's own work is taken to be proportional to its slices
read_seconds_per_slice:
  value: 0.002
  basis: estimated
  source: >-
    kneec's 0.8 ms of CPU time on a development machine, times 2.4, which is how much longer a plain loader
    took on Kaggle (claverru/knee-abnormality) than on that machine
reading_drag:
  value: 0.05
  basis: estimated
  source: a guess for readers and lanes sharing two cores

gmac_per_second:
  value: 7100
  basis: estimated
  source: fitted with the next figure to six encoders' published rates, by benchmarks/published_runs.py
traffic_gb_per_second:
  value: 171
  basis: estimated
  source: the same fit; a T4's peak is 320
head_seconds:
  value: 0.002
  basis: estimated
  source: a guess of some twenty small launches for each member and study
encoders:
  coatnet_rmlp_2_rw_384@384:
    value: 0.02331
    basis: published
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
  basis: published
  source: Kaggle's machine has about 30 GB
gpu_gib:
  value: 15
  basis: published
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
