# RSNA Knee Abnormality Detection. Copy this file and name it in a catalog's `competition` to change it.
format: 1
slug: rsna-knee-abnormality-detection
findings:
  - ACL
  - MCL
  - Medial Meniscus
  - Lateral Meniscus
  - Medial OA
  - Lateral OA
  - PF OA
  - Effusion
  - Synovitis
  - Baker's
  - Contusion
  - Fracture
columns:
  study: StudyInstanceUID
  series: SeriesInstanceUID
  plane: Anatomical_Plane
  fluid: Fluid_Sensitive
  fat_suppressed: Fat_Suppression
test: {studies: test.csv, series: test_series.csv, images: test_series}
train: {studies: train.csv, series: train_series.csv, images: train_series}
sample_submission: sample_submission.csv
hidden_studies: 1322
limit_minutes: 540
# The efficiency prize trades 0.001 of AUC for about 70 seconds.
efficiency_auc_per_hour: 0.0514
