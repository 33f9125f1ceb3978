format: 1
name: unet
description: A U-Net that scores every pixel. It ships untrained; pass your own weights.
weights: random

params: {classes: 2, size: 256, width: 32}

inputs:
  image:
    shape: [batch, 3, $size, $size]
    image: {resize: [$size, $size]}

defaults:
  conv: {kernel: 3, pad: 1, bias: false}
  batch_norm: {eps: 1e-5}

blocks:
  DoubleConv:
    params: {out: null}
    layers:
      - conv: {out: $out}
      - batch_norm
      - relu
      - conv: {out: $out}
      - batch_norm
      - relu

  Down:
    layers:
      - max_pool: {kernel: 2}
      - DoubleConv: {name: conv, out: $channels * 2}

  Up:
    description: Enlarges `input.0`, and joins it to `input.1`, the features of that size from the way down.
    layers:
      - conv_transpose: {name: up, from: input.0, out: $channels / 2, kernel: 2, stride: 2}
      - concat: {from: [input.1, up]}
      - DoubleConv: {name: conv, out: $channels / 2}

layers:
  - DoubleConv: {name: stem, out: $width}
  - Down: {name: "down{}", start: 1, repeat: 4}
  - Up: {name: up1, from: [down4, down3]}
  - Up: {name: up2, from: [up1, down2]}
  - Up: {name: up3, from: [up2, down1]}
  - Up: {name: up4, from: [up3, stem]}
  - conv: {name: head, out: $classes, kernel: 1, pad: 0, bias: true}

outputs:
  logits: head
