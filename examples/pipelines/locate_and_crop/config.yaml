encoder: convnext_tiny
size: 160 # of a crop; a slice is read at twice this size
slices: 12
localiser: mobilenetv3_small_100
localiser_size: 128
