widths: [16, 32, 64, 128]
depth: 24
size: 128
