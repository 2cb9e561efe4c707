encoder: efficientnet_b0
size: 224
stride: 3 # a window is centred on every third slice
max_slices: 48
dim: 128
folds: 2
