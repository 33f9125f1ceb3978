format: 1
name: resnet18
weights: hf://timm/resnet18.a1_in1k

inputs:
  image:
    shape: [batch, 3, 224, 224]
    image: {resize: 235, filter: bicubic, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

defaults:
  conv: {bias: false}
  batch_norm: {eps: 1e-5}

blocks:
  Basic:
    params: {width: null, stride: 1, project: false}
    layers:
      - conv: {name: conv1, out: $width, kernel: 3, stride: $stride, pad: 1}
      - batch_norm: {name: bn1}
      - relu
      - conv: {name: conv2, out: $width, kernel: 3, pad: 1}
      - batch_norm: {name: bn2}
      - conv: {name: downsample.0, from: input, out: $width, kernel: 1, stride: $stride, if: $project}
      - batch_norm: {name: downsample.1, if: $project}
      - add: {from: [bn2, previous]}
      - relu

layers:
  - conv: {name: conv1, out: 64, kernel: 7, stride: 2, pad: 3}
  - batch_norm: {name: bn1}
  - relu
  - max_pool: {kernel: 3, stride: 2, pad: 1}
  - Basic: {name: layer1, repeat: 2, width: 64}
  - Basic: {name: layer2, repeat: 2, width: 128, first: {project: true, stride: 2}}
  - Basic: {name: layer3, repeat: 2, width: 256, first: {project: true, stride: 2}}
  - Basic: {name: layer4, repeat: 2, width: 512, first: {project: true, stride: 2}}
  - global_avg_pool
  - flatten: {name: features}
  - dense: {name: fc, out: 1000}
  - softmax: {name: softmax}

outputs:
  logits: fc
  scores: {from: softmax, labels: imagenet-labels.txt}
