"""The code that runs inside a Kaggle kernel: it reads the studies, runs the models and blends them.

These terms are used throughout:
- A plan is the complete description of one run, which the compiler builds from a spec.
- A family is one model architecture with its input. A member is one of its checkpoints, often a fold.
- A recipe turns a study's DICOM files into arrays. A group is one such input, made once for each study.
- A slot is one selected series within an input. A window is three neighbouring slices used as an image.
- A reader is a process that runs the recipes. A lane is a process that runs every member on one device.
- A route is a way to run an encoder, such as compiled fp16 or plain fp32.
- A plug-in is a recipe or model that the user wrote. The receipt is the run's record of what it did.
"""
