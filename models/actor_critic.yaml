format: 1
name: actor_critic
description: Two inputs and two outputs, a camera frame and sensor readings to an action and its value. It ships untrained.
weights: random

params: {sensors: 8}

inputs:
  frame: {shape: [batch, 3, 64, 64]}
  state: {shape: [batch, $sensors]}

layers:
  - conv: {name: conv1, from: frame, out: 16, kernel: 5, stride: 2, pad: 2}
  - relu
  - conv: {name: conv2, out: 32, kernel: 3, stride: 2, pad: 1}
  - relu
  - global_avg_pool
  - flatten: {name: seen}
  - dense: {name: embed, from: state, out: 32}
  - tanh: {name: felt}
  - concat: {from: [seen, felt]}
  - dense: {name: trunk, out: 64}
  - relu: {name: features}
  - dense: {name: actor, out: 4}
  - softmax: {name: policy}
  - dense: {name: critic, from: features, out: 1}

outputs:
  action: {from: policy, labels: [left, right, forward, stop]}
  value: critic
