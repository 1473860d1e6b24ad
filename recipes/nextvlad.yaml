# filmgate run --config recipes/nextvlad.yaml
# For one GPU and the whole 2018 frame-level set. Time and score have not been measured here.
# NeXtVLAD, with the sizes, the batch and the rate of Lin, Xiao and Fan (2018), who report GAP 0.8723.
data:
  train: ../yt8m/frame/train*.tfrecord
  test: ../yt8m/frame/validate*.tfrecord
  validate_fraction: 0.01
  vocabulary: ../yt8m/vocabulary.csv
model:
  type: nextvlad
  clusters: 128
  groups: 8
  expansion: 2
  hidden: 2048
  hidden_gate_reduction: 8
  pooled_dropout: 0.5
train:
  optimizer: adam
  learning_rate: 2e-4
  batch_size: 160
  epochs: 6
  clip_norm: 1
  schedule: {decay: exponential, decay_rate: 0.64}
