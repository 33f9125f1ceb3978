format: 1
name: efficientnet_b0
weights: hf://timm/efficientnet_b0.ra_in1k

inputs:
  image:
    shape: [batch, 3, 224, 224]
    image: {resize: 256, filter: bicubic, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

defaults:
  conv: {kernel: 1, bias: false}
  depthwise_conv: {bias: false}
  batch_norm: {eps: 1e-5}

blocks:
  SqueezeExcite:
    params: {width: null}
    layers:
      - global_avg_pool
      - conv: {name: conv_reduce, out: $width, bias: true}
      - silu
      - conv: {name: conv_expand, out: $channels, bias: true}
      - sigmoid
      - mul: {from: [input, previous]}

  InvertedResidual:
    params: {out: null, kernel: null, stride: 1, skip: true}
    layers:
      - conv: {name: conv_pw, out: $channels * 6}
      - batch_norm: {name: bn1}
      - silu
      - depthwise_conv: {name: conv_dw, kernel: $kernel, stride: $stride, pad: $kernel // 2}
      - batch_norm: {name: bn2}
      - silu
      - SqueezeExcite: {name: se, width: $channels / 4}
      - conv: {name: conv_pwl, out: $out}
      - batch_norm: {name: bn3}
      - add: {from: [previous, input], if: $skip}

layers:
  - conv: {name: conv_stem, out: 32, kernel: 3, stride: 2, pad: 1}
  - batch_norm: {name: bn1}
  - silu
  - depthwise_conv: {name: blocks.0.0.conv_dw, kernel: 3, pad: 1}
  - batch_norm: {name: blocks.0.0.bn1}
  - silu
  - SqueezeExcite: {name: blocks.0.0.se, width: 8}
  - conv: {name: blocks.0.0.conv_pw, out: 16}
  - batch_norm: {name: blocks.0.0.bn2}
  - InvertedResidual: {name: blocks.1, repeat: 2, out: 24, kernel: 3, first: {skip: false, stride: 2}}
  - InvertedResidual: {name: blocks.2, repeat: 2, out: 40, kernel: 5, first: {skip: false, stride: 2}}
  - InvertedResidual: {name: blocks.3, repeat: 3, out: 80, kernel: 3, first: {skip: false, stride: 2}}
  - InvertedResidual: {name: blocks.4, repeat: 3, out: 112, kernel: 5, first: {skip: false}}
  - InvertedResidual: {name: blocks.5, repeat: 4, out: 192, kernel: 5, first: {skip: false, stride: 2}}
  - InvertedResidual: {name: blocks.6.0, out: 320, kernel: 3, skip: false}
  - conv: {name: conv_head, out: 1280}
  - batch_norm: {name: bn2}
  - silu
  - global_avg_pool
  - flatten: {name: features}
  - dense: {name: classifier, out: 1000}
  - softmax: {name: softmax}

outputs:
  logits: classifier
  scores: {from: softmax, labels: imagenet-labels.txt}
