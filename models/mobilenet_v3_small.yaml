format: 1
name: mobilenet_v3_small
weights: hf://timm/mobilenetv3_small_100.lamb_in1k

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
      - relu
      - conv: {name: conv_expand, out: $channels, bias: true}
      - hard_sigmoid
      - mul: {from: [input, previous]}

  InvertedResidual:
    params: {width: null, out: null, squeeze: 0, kernel: 5, stride: 1, activation: hard_swish, skip: true}
    layers:
      - conv: {name: conv_pw, out: $width}
      - batch_norm: {name: bn1}
      - $activation
      - depthwise_conv: {name: conv_dw, kernel: $kernel, stride: $stride, pad: $kernel // 2}
      - batch_norm: {name: bn2}
      - $activation
      - SqueezeExcite: {name: se, width: $squeeze, if: $squeeze}
      - conv: {name: conv_pwl, out: $out}
      - batch_norm: {name: bn3}
      - add: {from: [previous, input], if: $skip}

layers:
  - conv: {name: conv_stem, out: 16, kernel: 3, stride: 2, pad: 1}
  - batch_norm: {name: bn1}
  - hard_swish
  - depthwise_conv: {name: blocks.0.0.conv_dw, kernel: 3, stride: 2, pad: 1}
  - batch_norm: {name: blocks.0.0.bn1}
  - relu
  - SqueezeExcite: {name: blocks.0.0.se, width: 8}
  - conv: {name: blocks.0.0.conv_pw, out: 16}
  - batch_norm: {name: blocks.0.0.bn2}
  - InvertedResidual: {name: blocks.1.0, width: 72, out: 24, kernel: 3, activation: relu, stride: 2, skip: false}
  - InvertedResidual: {name: blocks.1.1, width: 88, out: 24, kernel: 3, activation: relu}
  - InvertedResidual: {name: blocks.2.0, width: 96, out: 40, squeeze: 24, stride: 2, skip: false}
  - InvertedResidual: {name: blocks.2, start: 1, repeat: 2, width: 240, out: 40, squeeze: 64}
  - InvertedResidual: {name: blocks.3.0, width: 120, out: 48, squeeze: 32, skip: false}
  - InvertedResidual: {name: blocks.3.1, width: 144, out: 48, squeeze: 40}
  - InvertedResidual: {name: blocks.4.0, width: 288, out: 96, squeeze: 72, stride: 2, skip: false}
  - InvertedResidual: {name: blocks.4, start: 1, repeat: 2, width: 576, out: 96, squeeze: 144}
  - conv: {name: blocks.5.0.conv, out: 576}
  - batch_norm: {name: blocks.5.0.bn1}
  - hard_swish
  - global_avg_pool
  - conv: {name: conv_head, out: 1024, bias: true}
  - hard_swish
  - flatten: {name: features}
  - dense: {name: classifier, out: 1000}
  - softmax: {name: softmax}

outputs:
  logits: classifier
  scores: {from: softmax, labels: imagenet-labels.txt}
