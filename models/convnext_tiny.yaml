format: 1
name: convnext_tiny
weights: hf://timm/convnext_tiny.fb_in1k

inputs:
  image:
    shape: [batch, 3, 224, 224]
    image: {resize: 256, filter: bicubic, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

defaults:
  layer_norm: {eps: 1e-6, axis: 1}
  dense: {axis: 1}

blocks:
  Block:
    layers:
      - depthwise_conv: {name: conv_dw, kernel: 7, pad: 3}
      - layer_norm: {name: norm}
      - dense: {name: mlp.fc1, out: $channels * 4}
      - gelu
      - dense: {name: mlp.fc2, out: $channels}
      - scale: {weights: {weight: gamma}}
      - add: {from: [previous, input]}

  Stage:
    params: {depth: null, downsample: true}
    layers:
      - layer_norm: {name: downsample.0, if: $downsample}
      - conv: {name: downsample.1, out: $channels * 2, kernel: 2, stride: 2, if: $downsample}
      - Block: {name: blocks, repeat: $depth}

layers:
  - conv: {name: stem.0, out: 96, kernel: 4, stride: 4}
  - layer_norm: {name: stem.1}
  - Stage: {name: stages.0, depth: 3, downsample: false}
  - Stage: {name: stages.1, depth: 3}
  - Stage: {name: stages.2, depth: 9}
  - Stage: {name: stages.3, depth: 3}
  - global_avg_pool
  - layer_norm: {name: head.norm}
  - flatten: {name: features}
  - dense: {name: head.fc, out: 1000}
  - softmax: {name: softmax}

outputs:
  logits: head.fc
  scores: {from: softmax, labels: imagenet-labels.txt}
