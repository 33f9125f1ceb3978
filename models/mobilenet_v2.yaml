format: 1
name: mobilenet_v2
weights: hf://timm/mobilenetv2_100.ra_in1k

inputs:
  image:
    shape: [batch, 3, 224, 224]
    image: {resize: 256, filter: bicubic, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

defaults:
  conv: {bias: false}
  depthwise_conv: {kernel: 3, pad: 1, bias: false}
  batch_norm: {eps: 1e-5}

blocks:
  InvertedResidual:
    params: {out: null, stride: 1, skip: true}
    layers:
      - conv: {name: conv_pw, out: $channels * 6, kernel: 1}
      - batch_norm: {name: bn1}
      - relu6
      - depthwise_conv: {name: conv_dw, stride: $stride}
      - batch_norm: {name: bn2}
      - relu6
      - conv: {name: conv_pwl, out: $out, kernel: 1}
      - batch_norm: {name: bn3}
      - add: {from: [previous, input], if: $skip}

layers:
  - conv: {name: conv_stem, out: 32, kernel: 3, stride: 2, pad: 1}
  - batch_norm: {name: bn1}
  - relu6
  - depthwise_conv: {name: blocks.0.0.conv_dw}
  - batch_norm: {name: blocks.0.0.bn1}
  - relu6
  - conv: {name: blocks.0.0.conv_pw, out: 16, kernel: 1}
  - batch_norm: {name: blocks.0.0.bn2}
  - InvertedResidual: {name: blocks.1, repeat: 2, out: 24, first: {skip: false, stride: 2}}
  - InvertedResidual: {name: blocks.2, repeat: 3, out: 32, first: {skip: false, stride: 2}}
  - InvertedResidual: {name: blocks.3, repeat: 4, out: 64, first: {skip: false, stride: 2}}
  - InvertedResidual: {name: blocks.4, repeat: 3, out: 96, first: {skip: false}}
  - InvertedResidual: {name: blocks.5, repeat: 3, out: 160, first: {skip: false, stride: 2}}
  - InvertedResidual: {name: blocks.6.0, out: 320, skip: false}
  - conv: {name: conv_head, out: 1280, kernel: 1}
  - batch_norm: {name: bn2}
  - relu6
  - global_avg_pool
  - flatten: {name: features}
  - dense: {name: classifier, out: 1000}
  - softmax: {name: softmax}

outputs:
  logits: classifier
  scores: {from: softmax, labels: imagenet-labels.txt}
